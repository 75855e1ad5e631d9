"""From probabilities to labels, by a rule that leaves the probabilities calibrated."""

import dataclasses
import math
from typing import Annotated

import numpy as np
from msgspec import Meta

from cnntrans_tf.runtime.validation import check_value
from cnntrans_tf.tasks.multi_label import MULTI_LABEL
from cnntrans_tf.tasks.single_label import SINGLE_LABEL
from cnntrans_tf.tasks.task import Task

METRICS = ("auto", "accuracy", "macro-f1", "micro-f1")
Probability = Annotated[float, Meta(ge=0, le=1, description="a number from 0 to 1")]


def find_task(multi_label: bool) -> Task:
    """The task behind the flag that signatures and stored files have."""
    return MULTI_LABEL if multi_label else SINGLE_LABEL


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
    min_confidence: Probability = 0.0

    def __post_init__(self) -> None:
        check_value("min_confidence", self.min_confidence, Probability)

    @property
    def multi_label(self) -> bool:
        return self.thresholds is not None

    @property
    def task(self) -> Task:
        return find_task(self.multi_label)

    def choose(self, probabilities: np.ndarray) -> np.ndarray:
        """Class numbers, or a matrix of booleans. `min_confidence` plays no part."""
        return self.task.choose(self, probabilities, -math.inf)

    def predictions(self, probabilities: np.ndarray) -> np.ndarray:
        """`choose`, at or above `min_confidence`. A single label that is withheld is -1."""
        return self.task.choose(self, probabilities, self.min_confidence)

    answers = predictions  # Its name in release 0.1.

    def ranked(self, probabilities: np.ndarray, count: int) -> np.ndarray:
        """The numbers of each row's first `count` classes."""
        return np.argsort(-self.weighted(probabilities), axis=1, kind="stable")[:, :count]

    def weighted(self, probabilities: np.ndarray) -> np.ndarray:
        if self.weights is None:
            return probabilities
        return probabilities * np.array(self.weights, np.float32)

    def score(self, probabilities: np.ndarray, targets: np.ndarray) -> float:
        """The value of the rule's own metric."""
        chosen = self.choose(probabilities)
        return self.task.agreement(targets, chosen, probabilities.shape[1]).score(self.metric)
