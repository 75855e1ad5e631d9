"""The graph from raw text to probabilities."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.heads.inputs import input_names, probabilities
from cnntrans_tf.metrics import Decision
from cnntrans_tf.saving.manifest import Manifest


def serving_module(
    backbone: Backbone, head: keras.Model, manifest: Manifest, inputs: Sequence[str], top_k: int
) -> tuple[tf.Module, dict[str, Any]]:
    """What to save, and its signatures. `inputs` names one text or two."""
    tokenizer, features = backbone.tokenizer, input_names(head)
    names = [str(name).encode("utf-8", "replace") for name in manifest.classes]

    def run(texts: Sequence[tf.Tensor]) -> tf.Tensor:
        tokens = tokenizer(*texts)
        return probabilities(head, backbone.compute(features, *tokens[:3]))

    def predict(*texts: tf.Tensor) -> dict[str, tf.Tensor]:
        scores = run(texts)
        return {**_answers(scores, names, manifest.decision, top_k), "probabilities": scores}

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


def _answers(
    scores: tf.Tensor, names: list[bytes], decision: Decision, top_k: int
) -> dict[str, tf.Tensor]:
    """`Decision.answers` in graph ops. A label that is withheld is the empty string."""
    weighted = scores * decision.weights if decision.weights else scores
    best, sure = tf.argmax(weighted, axis=1), scores >= decision.min_confidence
    chosen = tf.equal(tf.range(len(names), dtype=tf.int64), best[:, None])
    outputs = {}
    if decision.thresholds:
        reached = scores >= decision.thresholds
        lacking = ~tf.reduce_any(reached, axis=1, keepdims=True) & decision.at_least_one
        outputs["chosen"] = (reached | (chosen & lacking)) & sure
        parts = tf.where(outputs["chosen"], [b"," + name for name in names], b"")
        outputs["label"] = tf.strings.regex_replace(tf.strings.reduce_join(parts, axis=1), "^,", "")
    else:
        outputs["label"] = tf.where(
            tf.reduce_any(chosen & sure, axis=1), tf.gather(names, best), b""
        )
    if top_k > 1:
        first = tf.math.top_k(weighted, min(top_k, len(names))).indices
        outputs["top_labels"] = tf.gather(names, first)
        outputs["top_probabilities"] = tf.gather(scores, first, batch_dims=1)
    return outputs
