"""Setting a search's find against the baseline, on rows that took no part in the search."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from cnntrans_tf.metrics import paired_interval
from cnntrans_tf.records import Features
from cnntrans_tf.search.predictions import Predictions
from cnntrans_tf.search.ranking import brier_scores


class Answers(NamedTuple):
    """A model's labels for the confirmation rows, and the `predictions` behind them if kept."""

    labels: np.ndarray
    predictions: Predictions | None


@dataclasses.dataclass(frozen=True)
class Confirmation:
    rows: Features
    metric: str
    baseline: Answers

    def compare(self, finalist: Answers) -> dict[str, Any]:
        """Both models' scores, and an interval for their difference in accuracy."""
        rows = self.rows
        ours, theirs = (
            rows.task.agreement(rows.targets, answers.labels, rows.spec.num_classes)
            for answers in (finalist, self.baseline)
        )
        gaps = ours.right.astype(float) - theirs.right
        return {
            "rows": len(rows),
            "metric": self.metric,
            "finalist": ours.score(self.metric),
            "baseline": theirs.score(self.metric),
            "difference_interval": paired_interval([gaps], [rows.split_groups]),
            "finalist_brier": self._brier(finalist),
            "baseline_brier": self._brier(self.baseline),
        }

    def is_better(self, finalist: Answers) -> bool:
        check = self.compare(finalist)
        return bool(check["finalist"] > check["baseline"])

    def is_worse(self, finalist: Answers) -> bool:
        """Whether it is behind by more than chance, or behind in its probabilities too.

        On a hundred rows, a model that is well ahead can lose a row or two by luck.
        """
        check = self.compare(finalist)
        lag, (low, high) = check["baseline"] - check["finalist"], check["difference_interval"]
        if lag <= 0:
            return False
        return bool(lag > (high - low) / 2 or check["finalist_brier"] >= check["baseline_brier"])

    def _brier(self, answers: Answers) -> float | None:
        if answers.predictions is None:
            return None
        return float(brier_scores(answers.predictions, self.rows).mean())
