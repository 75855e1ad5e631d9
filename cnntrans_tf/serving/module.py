"""The graph from raw text to probabilities."""

from collections.abc import Callable, Sequence

import keras
import tensorflow as tf

from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.backbone.lanes import Forward
from cnntrans_tf.backbone.tokenizers.tokenizer import Tokens
from cnntrans_tf.data.table import as_json
from cnntrans_tf.heads import Student
from cnntrans_tf.heads.inputs import input_names, probabilities
from cnntrans_tf.metrics import Decision
from cnntrans_tf.serving.interface import Interface

_TOKEN_BUDGET = 4096
_FREE_PADDING = 64  # Attention over so few tokens costs less than another turn of the loop.


def serving_module(
    backbone: Backbone, head: keras.Model, interface: Interface
) -> tuple[tf.Module, dict[str, tf.types.experimental.ConcreteFunction]]:
    """What to save, and its signatures."""
    tokenizer, forward = backbone.engine.tokenizer, backbone.engine.untraced(input_names(head))
    inputs, names = interface.inputs, [str(c).encode("utf-8", "replace") for c in interface.classes]

    def score(tokens: Tokens, rows: tf.Tensor) -> tf.Tensor:
        lengths = tf.gather(tokens.lengths, rows)
        starts = tf.gather(tf.cumsum(tokens.lengths, exclusive=True), rows)
        places = tf.ragged.range(starts, starts + lengths).values
        ids, segments = tf.gather(tokens.ids, places), tf.gather(tokens.segments, places)
        return probabilities(head, forward(ids, segments, lengths))

    # Both signatures share this one trace.
    @tf.function(
        input_signature=[[tf.TensorSpec([None], tf.string)] * len(inputs)], autograph=False
    )
    def run(texts: Sequence[tf.Tensor]) -> tf.Tensor:
        tokens = tokenizer(*texts)
        if isinstance(head, Student):  # It pads nothing, so it takes all lengths at once.
            rows = tf.ragged.range(tokens.lengths, row_splits_dtype=tf.int32).value_rowids()
            return head.from_pooled(head.get_layer("bag").pool(tokens.ids, rows, tokens.lengths))
        return _by_length(tokens.lengths, lambda rows: score(tokens, rows), len(names))

    def predict(*texts: tf.Tensor) -> dict[str, tf.Tensor]:
        scores = run(list(texts))
        return {
            **_labels(scores, names, interface.decision, interface.top_k),
            "probabilities": scores,
        }

    def classify(examples: tf.Tensor) -> dict[str, tf.Tensor]:
        fields = {name: tf.io.FixedLenFeature([], tf.string) for name in inputs}
        parsed = tf.io.parse_example(examples, fields)
        scores = run([parsed[name] for name in inputs])
        return {"classes": tf.tile([names], [tf.shape(scores)[0], 1]), "scores": scores}

    def trace(
        function: Forward, arguments: Sequence[str]
    ) -> tf.types.experimental.ConcreteFunction:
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


def _by_length(
    lengths: tf.Tensor, score: Callable[[tf.Tensor], tf.Tensor], width: int
) -> tf.Tensor:
    """Scores rows of like length together, so that short ones are not padded to a long one."""
    ordered, order = tf.math.top_k(lengths, tf.size(lengths))

    def step(scores: tf.Tensor) -> list[tf.Tensor]:
        done = tf.shape(scores)[0]
        longest = ordered[done]
        alike = tf.reduce_sum(tf.cast(2 * ordered[done:] + _FREE_PADDING >= longest, tf.int32))
        count = tf.maximum(1, tf.minimum(alike, _TOKEN_BUDGET // longest))
        return [tf.concat([scores, score(order[done : done + count])], axis=0)]

    (scores,) = tf.while_loop(
        lambda scores: tf.shape(scores)[0] < tf.size(lengths),
        step,
        [tf.zeros((0, width))],
        [tf.TensorShape((None, width))],
        parallel_iterations=1,
    )
    return tf.gather(scores, tf.math.top_k(-order, tf.size(order)).indices)


def _labels(
    scores: tf.Tensor, names: list[bytes], decision: Decision, top_k: int
) -> dict[str, tf.Tensor]:
    """`Decision.predictions` in graph ops. A withheld label is '', and several are a JSON list."""
    weighted = scores * decision.weights if decision.weights else scores
    best, sure = tf.argmax(weighted, axis=1), scores >= decision.min_confidence
    chosen = tf.equal(tf.range(len(names), dtype=tf.int64), best[:, None])
    outputs = {}
    if decision.task.multi_label:
        reached = scores >= decision.thresholds
        lacking = ~tf.reduce_any(reached, axis=1, keepdims=True) & decision.at_least_one
        outputs["chosen"] = (reached | (chosen & lacking)) & sure
        items = [f", {as_json(name.decode())}" for name in names]
        listed = tf.strings.reduce_join(tf.where(outputs["chosen"], items, ""), axis=1)
        outputs["label"] = "[" + tf.strings.regex_replace(listed, "^, ", "") + "]"
    else:
        outputs["label"] = tf.where(tf.reduce_any(chosen & sure, 1), tf.gather(names, best), b"")
    if top_k > 1:
        first = tf.math.top_k(weighted, min(top_k, len(names))).indices
        outputs["top_labels"] = tf.gather(names, first)
        outputs["top_probabilities"] = tf.gather(scores, first, batch_dims=1)
    return outputs
