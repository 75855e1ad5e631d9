"""How long a model takes from one raw text to its probabilities, on this machine."""

import statistics
import time
import timeit
from collections.abc import Callable, Sequence
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.data.examples import Examples, encode_text
from cnntrans_tf.heads.inputs import Values
from cnntrans_tf.serving.traced_head import TracedHead

_TEXTS = 11
_ROUNDS = 2


def export_latency(version: Path, text: str) -> float:
    """The median seconds that an export, loaded anew, takes over one text."""
    model = tf.saved_model.load(str(version))
    serve = model.signatures["serving_default"]
    request = dict.fromkeys(serve.structured_input_signature[1], tf.constant([encode_text(text)]))
    return statistics.median(timeit.repeat(lambda: serve(**request), number=1, repeat=_TEXTS))


class Stopwatch:
    """Times the export's three stages as graphs, in float32, on texts of all usual lengths.

    The tokeniser and the backbone are traced once for all heads.
    """

    def __init__(self, backbone: Backbone, examples: Examples) -> None:
        self.backbone = backbone.with_runtime(precision="float32")
        order = np.argsort([len(text) for text in examples.texts], kind="stable")
        rows = order[((np.arange(_TEXTS) + 0.5) / _TEXTS * len(order)).astype(int)]
        columns = examples.text_columns
        self._requests = [[tf.constant([encode_text(c[row])]) for c in columns] for row in rows]

    def of_features(self, names: Sequence[str], finish: Callable[[Values], object] = len) -> float:
        """The median over the texts of each one's best time."""
        tokenizer, forward = self.backbone.engine.tokenizer, self.backbone.engine.forward(names)

        def seconds(request: list[tf.Tensor]) -> float:
            started = time.perf_counter()
            finish(forward(*tokenizer.traced(*request)[:3]))
            return time.perf_counter() - started

        seconds(self._requests[0])
        return statistics.median(min(seconds(r) for _ in range(_ROUNDS)) for r in self._requests)

    def of_head(self, head: keras.Model) -> float:
        traced = TracedHead(head, self.backbone)
        return self.of_features(traced.names, traced)
