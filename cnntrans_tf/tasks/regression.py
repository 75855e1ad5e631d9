"""A number for each row."""

import dataclasses
import functools
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np
import scipy

from cnntrans_tf.errors import InputError
from cnntrans_tf.tasks.agreement import Agreement
from cnntrans_tf.tasks.decision import Decision
from cnntrans_tf.tasks.task import Fit, SoftmaxFitter, Task

VALUE = "value"  # The name of the one output, which stands where the classes would.
COVERAGE = 0.9  # Of a prediction's interval.
_STRATA = 10
_PRIOR_ROWS = 20
_SAME = 0.25  # Two answers are the same within so many standard deviations.


class Errors(Agreement):
    """How near predicted numbers are. A row is `right` by a share whose mean is R²."""

    def __init__(self, true: np.ndarray, chosen: np.ndarray) -> None:
        self.true = true.ravel().astype(float)
        self.chosen = chosen.ravel().astype(float)
        self.right = 1 - np.square(self.chosen - self.true) / (self.true.var() or 1)

    def score(self, metric: str, repeats: np.ndarray | None = None) -> float:
        """`r2`, `pearson`, `spearman`, `mae` or `rmse`. A constant has a correlation of 0."""
        mean = functools.partial(np.average, weights=repeats)
        errors = self.chosen - self.true
        if metric == "mae":
            return float(mean(np.abs(errors)))
        if metric == "rmse":
            return float(np.sqrt(mean(np.square(errors))))
        if metric == "r2":
            return float(1 - mean(errors**2) / (mean((self.true - mean(self.true)) ** 2) or 1))
        both = self._ranks if metric == "spearman" else (self.true, self.chosen)
        if not all(np.ptp(values) for values in both):
            return 0.0
        first, second = (values - mean(values) for values in both)
        return float(mean(first * second) / np.sqrt(mean(first**2) * mean(second**2)))

    @functools.cached_property
    def _ranks(self) -> tuple[np.ndarray, np.ndarray]:
        return scipy.stats.rankdata(self.true), scipy.stats.rankdata(self.chosen)


class Regression(Task):
    """Targets and outputs are `[rows, 1]`, in the labels' own units. Errors are taken as normal."""

    name = "regression"
    has_classes = False
    is_exclusive = False
    activation = "linear"
    loss = "mean_squared_error"
    accuracy = "MeanAbsoluteError"
    metric = "r2"
    compared = "r2", "spearman"
    titles = "variance explained", "Spearman", "squared error"

    def flatten(self, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.arange(len(labels)), labels

    def encode(self, rows: np.ndarray, numbers: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
        """Here the `numbers` are the labels themselves."""
        return numbers.astype(np.float32).reshape(shape)

    def entries(self, targets: np.ndarray) -> tuple[np.ndarray, ...]:
        return np.arange(len(targets)), np.zeros(len(targets), int)

    def for_training(self, targets: np.ndarray) -> np.ndarray:
        return targets

    def strata(self, targets: np.ndarray) -> np.ndarray:
        count = int(np.clip(len(targets) // _STRATA, 1, _STRATA))
        return np.argsort(np.argsort(targets.ravel(), kind="stable")) * count // len(targets)

    def dense(self, targets: np.ndarray, classes: int, ops: ModuleType) -> np.ndarray:
        return ops.cast(ops.reshape(targets, [-1, 1]), "float32")

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        return logits

    def logits(self, probabilities: np.ndarray, ops: ModuleType = np) -> np.ndarray:
        return probabilities

    def log_losses(self, probabilities: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return 1 - self.hits(probabilities, targets)

    def cross_entropy(self, logits: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """Under the variance that suits the errors best."""
        squares = np.square(logits - truth, dtype=float).ravel()
        variance = squares.mean() + 1e-30
        return (squares / variance + np.log(variance)) / 2

    def calibrate(self, fit: SoftmaxFitter, scores: np.ndarray, targets: np.ndarray) -> Fit:
        """A line, whose slope a few rows leave near 1."""
        x = scores - scores.mean()
        slope = np.sum(x * (targets - targets.mean())) / (np.sum(x * x) or 1)
        slope = (len(x) * np.clip(slope, 0, 2) + _PRIOR_ROWS) / (len(x) + _PRIOR_ROWS)
        bias = targets.mean() - slope * scores.mean()
        loss = self.cross_entropy(slope * scores + bias, targets).sum()
        return np.array([slope]), np.array([bias]), float(loss)

    def centre(self, truth: np.ndarray) -> np.ndarray | float:
        return truth.mean(axis=0)

    def neutral_scale(self, scores: np.ndarray) -> float:
        return 1.0

    def lone_rows(self, targets: np.ndarray, groups: np.ndarray) -> np.ndarray:
        return np.zeros(len(targets), bool)

    def decision(self, classes: int, threshold: float = 0.5) -> Decision:
        return Decision(self.metric)

    def picked(self, rule: Decision, probabilities: np.ndarray, ops: ModuleType = np) -> np.ndarray:
        return probabilities > -np.inf

    def encode_marks(self, marks: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        return np.where(marks, probabilities, np.nan)

    def numbers(
        self,
        rule: Decision,
        probabilities: np.ndarray,
        classes: Sequence[Any],
        ops: ModuleType = np,
    ) -> dict[str, np.ndarray]:
        if rule.radius is None:
            return {}
        return {"lower": probabilities - rule.radius, "upper": probabilities + rule.radius}

    def withheld_as(self, answers: np.ndarray, number: int, classes: int) -> np.ndarray:
        raise TypeError("No number stands for no answer.")

    def tune(
        self, rule: Decision, training: np.ndarray, probabilities: np.ndarray, targets: np.ndarray
    ) -> Decision:
        """The interval is conformal: a new error is as likely as a held-out one to be within it."""
        radius = np.quantile(np.abs(probabilities - targets), COVERAGE, method="weibull")
        return dataclasses.replace(rule, radius=float(radius))

    def confidence(self, probabilities: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        return np.ones(len(probabilities))

    def margins(self, rule: Decision, probabilities: np.ndarray) -> np.ndarray:
        raise InputError("A regressor is equally sure of every row, so it has none to suggest.")

    def forecasts(
        self, probabilities: np.ndarray, chosen: np.ndarray, targets: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return probabilities.ravel(), targets.ravel()

    def decode(self, chosen: np.ndarray, classes: np.ndarray) -> np.ndarray:
        return chosen.ravel()

    def cells(self, labels: np.ndarray) -> list[object]:
        return [None if np.isnan(x) else float(f"{x:.7g}") for x in labels.tolist()]

    def hits(self, scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
        return Errors(truth, scores).right

    def are_same(self, first: np.ndarray, second: np.ndarray, classes: int) -> np.ndarray:
        spread = np.std(np.append(first[~np.isnan(first)], second[~np.isnan(second)]))
        return np.isclose(first, second, 0, _SAME * spread, equal_nan=True).ravel()

    def matrix(self, targets: np.ndarray, classes: int) -> "scipy.sparse.csr_array":
        return scipy.sparse.csr_array(np.pad(targets, [(0, 0), (0, 1)]))

    def counts(self, targets: np.ndarray, classes: int) -> np.ndarray:
        return np.array([len(targets)])

    def agreement(self, targets: np.ndarray, chosen: np.ndarray, classes: int) -> Agreement:
        return Errors(targets, chosen)


REGRESSION = Regression()
