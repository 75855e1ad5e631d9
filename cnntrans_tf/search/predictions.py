"""What a model says of the rows that it was not fitted to."""

from pathlib import Path
from typing import NamedTuple

import keras
import numpy as np

from cnntrans_tf.heads.inputs import predict
from cnntrans_tf.records import Features
from cnntrans_tf.search.rows import join
from cnntrans_tf.storage.atomic import atomic_file
from cnntrans_tf.tasks.decision import Decision
from cnntrans_tf.training.result import HeldOut

_MAX_LEFT_OUT = 4000


class Predictions(NamedTuple):
    """`rows` are numbers within all the search's rows, in rising order."""

    rows: np.ndarray
    probabilities: np.ndarray

    @classmethod
    def of(
        cls, head: keras.Model, features: dict[str, Features], left_out: HeldOut | None
    ) -> "Predictions":
        """For the validation and confirmation rows, and for training rows that were left out."""
        held = join(features["validation"], features["confirmation"])
        rows, probabilities = held.rows, predict(head, held)
        if left_out and left_out.method != "validation":
            # By their texts' hashes, so that every model keeps the same ones.
            kept = np.argsort(left_out.rows.keys, kind="stable")[:_MAX_LEFT_OUT]
            rows = np.concatenate([left_out.rows.rows[kept], rows])
            probabilities = np.concatenate([left_out.probabilities[kept], probabilities])
        order = np.argsort(rows)
        return cls(rows[order], probabilities[order])

    @classmethod
    def load(cls, path: Path) -> "Predictions":
        with np.load(path, allow_pickle=False) as file:
            return cls(**file)

    def save(self, path: Path) -> None:
        with atomic_file(path) as draft, draft.open("wb") as stream:
            np.savez(stream, rows=self.rows, probabilities=self.probabilities)

    def among(self, rows: Features) -> Features:
        """Those of `rows` that it has, and whose labels are among the classes."""
        return rows.take(np.isin(rows.rows, self.rows)).known()

    def on(self, rows: Features) -> np.ndarray:
        return self.probabilities[np.searchsorted(self.rows, rows.rows)]

    def accuracy(self, rows: Features) -> float:
        """With several labels, a row needs all of them right, at a threshold of a half."""
        rows = self.among(rows)
        rule = Decision(thresholds=rows.task.thresholds(rows.spec.num_classes))
        return rule.score(self.on(rows), rows.targets)
