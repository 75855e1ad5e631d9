"""The score that trials are ranked by."""

import numpy as np

from cnntrans_tf.records import Features
from cnntrans_tf.search.predictions import Predictions
from cnntrans_tf.search.rows import join

_SHARPNESS = 2 ** (np.arange(-6, 19) / 2)
_USUAL_GAIN = 0.1  # The spread of trials' real gains, as a share of the frozen default's score.


class Ranking:
    """The Brier score at the best temperature. Alone, it is that of the validation rows.

    Beside the `frozen` default, a trial is set against that on the rows that both have, left-out
    training rows included. The difference is added to the default's score on all of its own. A lead
    is shrunk by its uncertainty, so that a lucky trial on a few rows does not outrank a sure one.
    """

    def __init__(self, features: dict[str, Features], frozen: Predictions | None = None) -> None:
        self.frozen, self.rows = frozen, features["validation"]
        if frozen:
            self.rows = frozen.among(join(features["train"], self.rows))
            self.level = float(brier_scores(frozen, self.rows).mean())

    def score(self, trial: Predictions) -> float:
        rows = trial.among(self.rows)
        own = brier_scores(trial, rows)
        if self.frozen is None:
            return float(own.mean())
        return self.level + shrunk(own - brier_scores(self.frozen, rows), _USUAL_GAIN * self.level)


def shrunk(differences: np.ndarray, spread: float) -> float:
    """Their mean, or if that is a gain, its posterior mean under a normal prior of that `spread`.

    >>> shrunk(np.array([-3.0, 1.0, -3.0, 1.0]), spread=1.0), shrunk(np.array([3.0, -1.0]), 1.0)
    (-0.5, 1.0)
    """
    mean, noise = float(differences.mean()), float(differences.var()) / len(differences)
    return mean * spread**2 / (spread**2 + noise) if mean < 0 and noise else mean


def brier_scores(predictions: Predictions, rows: Features) -> np.ndarray:
    """One for each row, at the temperature that suits them best."""
    task = rows.task
    logits = task.logits(predictions.on(rows))
    truth = task.indicators(rows.targets, rows.spec.num_classes)
    tried = (np.square(task.probabilities(s * logits) - truth).sum(axis=1) for s in _SHARPNESS)
    return min(tried, key=np.mean)
