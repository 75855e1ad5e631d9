"""How long a model takes from one raw text to its probabilities, on this machine."""

import math
import re
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.data.examples import Examples, encode_text
from cnntrans_tf.errors import InputError

_TEXTS = 11
_ROUNDS = 2


def parse_latency(latency: str | float) -> float:
    """Seconds. A bare number is milliseconds.

    >>> [parse_latency(value) for value in ("50ms", "0.2s", 30)]
    [0.05, 0.2, 0.03]
    """
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *(ms|s|)", str(latency).strip().lower())
    if not match or not 0 < float(match[1]) < math.inf:
        raise InputError(f"max_latency must be a time above zero, such as 50ms, not {latency!r}.")
    return float(match[1]) / (1 if match[2] == "s" else 1000)


class Stopwatch:
    """Times the export's three stages as graphs, in float32, on texts of all usual lengths.

    The tokeniser and the backbone are traced once for all heads.
    """

    def __init__(self, backbone: Backbone, examples: Examples) -> None:
        import tensorflow as tf

        self.backbone = backbone.with_precision("float32")
        order = np.argsort([len(text) for text in examples.texts], kind="stable")
        rows = order[((np.arange(_TEXTS) + 0.5) / _TEXTS * len(order)).astype(int)]
        columns = [column for column in (examples.texts, examples.pairs) if column is not None]
        self._requests = [[tf.constant([encode_text(c[row])]) for c in columns] for row in rows]
        tokenizer = self.backbone.tokenizer
        self._tokenize = tf.function(lambda *texts: tokenizer(*texts)[:3], autograph=False)

    def of_features(self, names: Sequence[str], finish: Callable[[Any], Any] = len) -> float:
        """The median over the texts of each one's best time."""
        forward = self.backbone.forward(names)

        def seconds(request: list[Any]) -> float:
            started = time.perf_counter()
            finish(forward(*self._tokenize(*request)))
            return time.perf_counter() - started

        seconds(self._requests[0])
        return statistics.median(min(seconds(r) for _ in range(_ROUNDS)) for r in self._requests)

    def of_head(self, head: Any) -> float:
        import tensorflow as tf

        from cnntrans_tf.heads.inputs import input_names, probabilities

        names = input_names(head)
        batch = self.backbone.forward(names)(*self._tokenize(*self._requests[0]))
        specs = {
            name: tf.TensorSpec(
                (None, *self.backbone.feature(name).shape(self.backbone.shape[1])), value.dtype
            )
            for name, value in batch.items()
        }
        traced = tf.function(lambda batch: probabilities(head, batch), [specs], autograph=False)
        return self.of_features(names, lambda batch: traced(batch).numpy())
