"""The graph from raw text to probabilities."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.heads.inputs import input_names, probabilities


def serving_module(
    backbone: Backbone, head: keras.Model, classes: Sequence[Any], inputs: Sequence[str]
) -> tuple[tf.Module, dict[str, Any]]:
    """What to save, and its signatures. `inputs` names one text or two."""
    tokenizer, features = backbone.tokenizer, input_names(head)
    names = [str(name).encode("utf-8", "replace") for name in classes]

    def run(texts: Sequence[tf.Tensor]) -> tf.Tensor:
        tokens = tokenizer(*texts)
        return probabilities(head, backbone.compute(features, *tokens[:3]))

    def predict(*texts: tf.Tensor) -> dict[str, tf.Tensor]:
        scores = run(texts)
        return {"label": tf.gather(names, tf.argmax(scores, axis=1)), "probabilities": scores}

    def classify(examples: tf.Tensor) -> dict[str, tf.Tensor]:
        fields = {name: tf.io.FixedLenFeature([], tf.string) for name in inputs}
        parsed = tf.io.parse_example(examples, fields)
        scores = run([parsed[name] for name in inputs])
        return {"classes": tf.tile([names], [tf.shape(scores)[0], 1]), "scores": scores}

    def trace(function: Any, arguments: Sequence[str]) -> Any:
        specs = [tf.TensorSpec([None], tf.string, name=name) for name in arguments]
        return tf.function(function, autograph=False).get_concrete_function(*specs)

    signatures = {
        "serving_default": trace(predict, inputs),
        "classify": trace(classify, ["inputs"]),
    }
    # Only the variables that it reads are attached: no Keras object, and no replaced layer.
    module = tf.Module()
    module.weights = list(signatures["serving_default"].variables)
    return module, signatures
