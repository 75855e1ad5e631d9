"""From probabilities to labels, by a rule that leaves the probabilities calibrated."""

import dataclasses
import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cnntrans_tf.catalogue import METRICS
from cnntrans_tf.data.labels import encode_labels
from cnntrans_tf.errors import InputError, unknown_name

# Data is skewed when its largest class has this many times the rows of its smallest.
SKEW = 4
_FEWEST_POSITIVES = 5
_THRESHOLDS = [percent / 100 for percent in (*range(50, 0, -2), *range(55, 100, 5))]


@dataclasses.dataclass(frozen=True)
class Decision:
    """One label: the class with the greatest probability times its weight.

    Several labels: each class whose probability reaches its threshold. With `at_least_one`, a row
    that has none takes its likeliest. Either way, no label is given below `min_confidence`.
    """

    metric: str = "accuracy"
    weights: list[float] | None = None
    thresholds: list[float] | None = None
    at_least_one: bool = False
    min_confidence: float = 0.0

    def __post_init__(self) -> None:
        floor = self.min_confidence
        if isinstance(floor, bool) or not isinstance(floor, numbers.Real) or not 0 <= floor <= 1:
            raise InputError(f"min_confidence must be a number from 0 to 1, not {floor!r}.")

    @property
    def multi_label(self) -> bool:
        return self.thresholds is not None

    def choose(self, probabilities: np.ndarray) -> np.ndarray:
        """Class numbers, or a matrix of booleans. The floor on confidence plays no part."""
        best = self._weighted(probabilities).argmax(axis=1)
        if self.thresholds is None:
            return best
        chosen = probabilities >= np.array(self.thresholds, np.float32)
        if self.at_least_one:
            chosen[np.arange(len(best)), best] |= ~chosen.any(axis=1)
        return chosen

    def answers(self, probabilities: np.ndarray) -> np.ndarray:
        """`choose` above the floor. A single label that is withheld is -1."""
        chosen, sure = self.choose(probabilities), probabilities >= np.float32(self.min_confidence)
        if self.multi_label:
            return chosen & sure
        return np.where(sure[np.arange(len(chosen)), chosen], chosen, -1)

    def ranked(self, probabilities: np.ndarray, count: int) -> np.ndarray:
        """The numbers of each row's first `count` classes."""
        return np.argsort(-self._weighted(probabilities), axis=1, kind="stable")[:, :count]

    def _weighted(self, probabilities: np.ndarray) -> np.ndarray:
        return (
            probabilities
            if self.weights is None
            else probabilities * np.array(self.weights, np.float32)
        )


def choose_metric(metric: str, truth: np.ndarray) -> str:
    """`auto` is micro-F1 for several labels, macro-F1 for skewed data, and otherwise accuracy."""
    name = str(metric).lower().replace("_", "-")
    if name not in METRICS:
        raise unknown_name("metric", metric, METRICS)
    if name != "auto":
        return name
    if truth.ndim == 2:
        return "micro-f1"
    counts = np.unique(truth, return_counts=True)[1]
    return "macro-f1" if counts.max() >= SKEW * counts.min() else "accuracy"


def class_weights(given: Any, truth: np.ndarray, classes: Sequence[Any]) -> list[float] | None:
    """A weight for each class, from `balanced` or from a mapping in which the rest weigh 1."""
    if given is None:
        return None
    if truth.ndim == 2:
        raise InputError("class_weight is for one label in each row. Use the metric macro-f1.")
    if isinstance(given, str) and given == "balanced":
        counts = np.maximum(np.bincount(truth, minlength=len(classes)), 1)
        return (counts.mean() / counts).tolist()
    if not isinstance(given, Mapping):
        raise InputError(
            f"class_weight must be 'balanced', or map classes to weights, not {given!r}."
        )
    weights = [1.0] * len(classes)
    places = encode_labels(np.array(list(given), object), classes)
    for place, (name, weight) in zip(places, given.items(), strict=True):
        if place < 0:
            raise unknown_name("class in class_weight", name, map(str, classes[:50]))
        if not isinstance(weight, numbers.Real) or not 0 < float(weight) < math.inf:
            raise InputError(f"The class_weight of {name!r} must be above 0, not {weight!r}.")
        weights[place] = float(weight)
    return weights


def tune_decision(
    metric: str, training_truth: np.ndarray, probabilities: np.ndarray, truth: np.ndarray
) -> Decision:
    """The rule that does best on held-out rows. Ties go to the plainer one."""
    classes = probabilities.shape[1]
    if truth.ndim == 2:
        always = bool(training_truth.any(axis=1).all())
        candidates = [
            Decision(metric, None, [threshold] * classes, at_least_one)
            for threshold in _THRESHOLDS
            for at_least_one in ([True, False] if always else [False])
        ]
    elif metric == "macro-f1":
        # From no correction for the classes' frequencies to a full one.
        balanced = np.array(class_weights("balanced", training_truth, range(classes)))
        powers = np.arange(1, 11) / 10
        candidates = [Decision(metric), *(Decision(metric, (balanced**p).tolist()) for p in powers)]
    else:
        return Decision(metric)
    best = max(candidates, key=lambda rule: value(metric, truth, rule.choose(probabilities)))
    if best.thresholds is None or metric != "macro-f1":
        return best
    thresholds = list(best.thresholds)
    for number in np.flatnonzero(truth.sum(axis=0) >= _FEWEST_POSITIVES):
        column, wanted = probabilities[:, [number]], truth[:, [number]]
        scores = [value(metric, wanted, column >= threshold) for threshold in _THRESHOLDS]
        thresholds[number] = _THRESHOLDS[np.argmax(scores)]
    return dataclasses.replace(best, thresholds=thresholds)


def value(metric: str, truth: np.ndarray, chosen: np.ndarray) -> float:
    """One metric, quickly. F1 is averaged over the classes that are true or chosen somewhere."""
    if metric == "accuracy" or (metric == "micro-f1" and truth.ndim == 1):
        return float(np.mean((truth == chosen).reshape(len(truth), -1).all(axis=1)))
    if truth.ndim == 1:
        size = max(truth.max(), chosen.max()) + 2
        hits = np.bincount(truth[truth == chosen] + 1, minlength=size)
        total = np.bincount(truth + 1, minlength=size) + np.bincount(chosen + 1, minlength=size)
    else:
        hits, total = (chosen & (truth > 0)).sum(axis=0), chosen.sum(axis=0) + truth.sum(axis=0)
    if metric == "micro-f1" or not total.any():
        return float(2 * hits.sum() / max(total.sum(), 1))
    return float(np.mean(2 * hits[total > 0] / total[total > 0]))
