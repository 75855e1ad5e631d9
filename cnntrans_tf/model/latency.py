"""How long a model takes from one raw text to its probabilities here, and how large it is."""

import statistics
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Self

import msgspec
import numpy as np

from cnntrans_tf.backbone.feature_names import of_the_text
from cnntrans_tf.backbone.files import weight_files
from cnntrans_tf.backbone.tokenizer import Tokenizer
from cnntrans_tf.data.examples import Examples
from cnntrans_tf.model.model_head import ModelHead
from cnntrans_tf.model.trained_model import TrainedModel
from cnntrans_tf.records.prediction_pass import extra_features
from cnntrans_tf.records.store import FeatureStore

if TYPE_CHECKING:
    import keras

_TEXTS = 11
_ROUNDS = 2


class Stopwatch:
    """Times predictions with nothing cached, on texts of all usual lengths."""

    def __init__(
        self, tokenizer: Tokenizer, store: FeatureStore | None, examples: Examples
    ) -> None:
        self._tokenizer = tokenizer
        self._store = store
        order = np.argsort([len(text) for text in examples.texts], kind="stable")
        rows = order[((np.arange(_TEXTS) + 0.5) / _TEXTS * len(order)).astype(int)]
        self._requests = [examples.take([row]) for row in rows]

    @classmethod
    def on(cls, store: FeatureStore, examples: Examples) -> Self:
        """In float32, as an export runs by default."""
        exact = store.with_runtime(precision="float32", engine="auto")
        return cls(store.backbone.tokenizer, exact, examples)

    def of_features(
        self, names: Sequence[str], finish: Callable[[dict[str, np.ndarray]], object] = len
    ) -> float:
        """The median over the texts of each one's best time."""

        def seconds(request: Examples) -> float:
            started = time.perf_counter()
            if self._store:
                features = next(self._store.engine.run(request, of_the_text(names))).features
            else:
                features = {"ids": next(self._tokenizer.chunks(request)).padded()}
            finish(features | extra_features(request))
            return time.perf_counter() - started

        seconds(self._requests[0])
        return statistics.median(min(seconds(r) for _ in range(_ROUNDS)) for r in self._requests)

    def of_head(self, head: "keras.Model") -> float:
        scorer = ModelHead.of(head).scorer
        return self.of_features(scorer.names, scorer)


class Footprint(msgspec.Struct, frozen=True):
    """The bytes of all the weights that a model needs, and its time for one text."""

    bytes: int
    latency_ms: float


def footprint(model: TrainedModel, texts: Examples) -> Footprint:
    scorer = model.head.scorer
    size = scorer.size
    if model.backbone:
        size += sum(file.stat().st_size for file in weight_files(model.backbone.checkpoint.folder))
    stopwatch = Stopwatch(
        model.tokenizer, model.store, texts.with_encoding(model.manifest.encoding)
    )
    return Footprint(size, 1000 * stopwatch.of_features(scorer.names, scorer))
