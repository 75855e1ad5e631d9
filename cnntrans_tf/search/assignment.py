"""All that a process needs in order to run a search's trials."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from cnntrans_tf.backbone.feature_names import DEFAULT_FEATURES
from cnntrans_tf.classifier import TextClassifier
from cnntrans_tf.records import Features, FeatureStore
from cnntrans_tf.records.extraction import extract_examples
from cnntrans_tf.search.rows import SearchRows
from cnntrans_tf.search.space import Space
from cnntrans_tf.serving.latency import Stopwatch

if TYPE_CHECKING:
    from cnntrans_tf.search.trial_runner import TrialRunner


@dataclasses.dataclass(frozen=True)
class Assignment:
    """`settings` are `TextClassifier`'s. `identity` tells this search from any other."""

    identity: str
    folder: Path
    rows: SearchRows
    space: Space
    settings: dict[str, Any]
    max_latency: float | None

    def extract(self, store: FeatureStore, names: Any = DEFAULT_FEATURES) -> dict[str, Features]:
        """Each part of the rows, from one extraction."""
        rows = self.rows
        whole = extract_examples(rows.joined(), store, rows.classes, names)
        ends = np.cumsum([len(part) for part in rows.parts.values()])
        places = np.split(np.arange(len(whole)), ends[:-1])
        return dict(zip(rows.parts, map(whole.take, places), strict=True))

    def runner(
        self, features: dict[str, Features] | None = None, stopwatch: Stopwatch | None = None
    ) -> "TrialRunner":
        """A worker has neither argument, and makes its own."""
        from cnntrans_tf.search.hypermodel import HeadHyperModel
        from cnntrans_tf.search.trial_runner import LatencyLimit, TrialRunner

        if features is None:
            features = self.extract(TextClassifier(**self.settings).open_store())
        train, latency = features["train"], None
        assert train.backbone is not None
        if self.max_latency:
            stopwatch = stopwatch or Stopwatch(train.backbone, self.rows.parts["train"])
            latency = LatencyLimit(self.max_latency, stopwatch.of_head)
        hypermodel = HeadHyperModel(train.spec, self.space, train.backbone, self.settings["seed"])
        return TrialRunner(hypermodel, self.folder, (train, features["validation"]), latency)
