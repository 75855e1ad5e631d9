"""The scores that trials are ranked by, and the confirmation of the best against the baseline."""

import dataclasses
from typing import NamedTuple, Self

import msgspec
import numpy as np

from cnntrans_tf.metrics.intervals import paired_interval
from cnntrans_tf.records.features import Features
from cnntrans_tf.search.rows import SearchFeatures
from cnntrans_tf.tasks.decision import Decision
from cnntrans_tf.training.candidate import HeldOut

_SCALES = 2 ** (np.arange(-6, 19) / 2)
_USUAL_GAIN = 0.1  # The spread of trials' real gains, as a share of the default head's score.


@dataclasses.dataclass(frozen=True)
class Ranking:
    """The task's selection loss at the best temperature. Alone, it is that of the validation rows.

    Beside a `default` head, a trial is set against that on the rows that both have, left-out
    training rows included. The difference is added to the default's score on all of its own. A lead
    is shrunk by its uncertainty, so that a lucky trial on a few rows does not outrank a sure one.
    """

    features: SearchFeatures
    default: HeldOut | None = None

    def score(self, trial: HeldOut) -> float:
        if self.default is None:
            return float(calibrated_losses(trial, self.features.part("validation")).mean())
        rows = self.default.among(self.features.part("train", "validation")).rows
        level = float(calibrated_losses(self.default, rows).mean())
        shared = trial.among(rows).rows
        gaps = calibrated_losses(trial, shared) - calibrated_losses(self.default, shared)
        return level + shrunk(gaps, _USUAL_GAIN * level)

    def accuracy(self, trial: HeldOut) -> float:
        """On the validation rows, under the rule before it is tuned."""
        held = trial.among(self.features.part("validation").known())
        plain = held.rows.task.decision(held.rows.spec.num_classes)
        return held.forecast(plain).agreement().score(held.rows.task.compared[0])


def shrunk(differences: np.ndarray, spread: float) -> float:
    """Their mean, or if that is a gain, its posterior mean under a normal prior of that `spread`.

    >>> shrunk(np.array([-3.0, 1.0, -3.0, 1.0]), spread=1.0), shrunk(np.array([3.0, -1.0]), 1.0)
    (-0.5, 1.0)
    """
    mean = float(differences.mean())
    noise = float(differences.var()) / len(differences)
    return mean * spread**2 / (spread**2 + noise) if mean < 0 and noise else mean


def calibrated_losses(held: HeldOut, rows: Features) -> np.ndarray:
    """One for each of those rows that it has, at the temperature that suits them best."""
    held = held.among(rows.known())
    task = rows.task
    logits = held.logits
    truth = held.rows.indicators()
    tried = (task.selection_loss(task.probabilities(scale * logits), truth) for scale in _SCALES)
    return min(tried, key=np.mean)


class Answers(NamedTuple):
    """A model's labels for the confirmation rows, and the `predictions` behind them if kept."""

    labels: np.ndarray
    predictions: HeldOut | None

    @classmethod
    def of(cls, predictions: HeldOut, decision: Decision, features: SearchFeatures) -> Self:
        held = predictions.among(features.part("confirmation"))
        return cls(held.forecast(decision).chosen, predictions)


class Confirmation(msgspec.Struct, frozen=True):
    """Two models' scores on rows that took no part in the search.

    `difference_interval` is that of the finalist's lead in accuracy.
    """

    rows: int
    metric: str
    finalist: float
    baseline: float
    difference_interval: tuple[float, float]
    finalist_brier: float | None
    baseline_brier: float | None

    @classmethod
    def of(cls, rows: Features, metric: str, finalist: Answers, baseline: Answers) -> Self:
        ours, theirs = (
            rows.task.agreement(rows.targets, answers.labels, rows.spec.num_classes)
            for answers in (finalist, baseline)
        )
        gaps = ours.right.astype(float) - theirs.right
        losses = [
            float(calibrated_losses(held, rows).mean()) if held else None
            for held in (finalist.predictions, baseline.predictions)
        ]
        interval = paired_interval([gaps], [rows.split_groups])
        return cls(len(rows), metric, ours.score(metric), theirs.score(metric), interval, *losses)

    @property
    def is_better(self) -> bool:
        return self.finalist > self.baseline

    @property
    def is_worse(self) -> bool:
        """Whether the finalist is behind by more than chance, or behind in its probabilities too.

        On a hundred rows, a model that is well ahead can lose a row or two by luck.
        """
        lag = self.baseline - self.finalist
        if lag <= 0:
            return False
        low, high = self.difference_interval
        return lag > (high - low) / 2 or (self.finalist_brier or 0) >= (self.baseline_brier or 0)
