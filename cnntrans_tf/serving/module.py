"""The graph from raw text to probabilities."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from cnntrans_tf.backbone.backbone import Backbone, stack_features
from cnntrans_tf.heads.inputs import input_names, probabilities


def serving_module(
    backbone: Backbone, head: keras.Model, classes: Sequence[Any], inputs: Sequence[str]
) -> tuple[tf.Module, dict[str, Any]]:
    """What to save, and its signatures. `inputs` names one text or two."""
    tokenizer, encoder = backbone.tokenizer, backbone.encoder
    names = [str(name).encode("utf-8", "replace") for name in classes]

    def run(texts: Sequence[tf.Tensor]) -> tf.Tensor:
        tokens = tokenizer(*texts)
        features = stack_features(encoder, *tokens[:3], names=input_names(head))
        return probabilities(head, features)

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

    # Only the variables are attached, so the saved object graph holds no Keras object.
    module = tf.Module()
    module.weights = [variable.value for variable in (*encoder.variables, *head.variables)]
    signatures = {
        "serving_default": trace(predict, inputs),
        "classify": trace(classify, ["inputs"]),
    }
    return module, signatures
