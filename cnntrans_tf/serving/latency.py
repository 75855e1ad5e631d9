"""How long a model takes from one raw text to its probabilities, on this machine."""

import statistics
import time
from collections.abc import Callable, Sequence

import keras
import numpy as np
import tensorflow as tf

from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.data.examples import Examples, encode_text
from cnntrans_tf.heads.inputs import Values, input_names, probabilities

_TEXTS = 11
_ROUNDS = 2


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
        specs = {}
        for name in input_names(head):
            feature = self.backbone.feature(name)
            shape = (None, *feature.shape(self.backbone.shape[1]))
            specs[name] = tf.TensorSpec(shape, tf.int32 if name == "ids" else tf.float16)
        traced = tf.function(lambda batch: probabilities(head, batch), [specs], autograph=False)
        return self.of_features(list(specs), lambda batch: traced(batch).numpy())
