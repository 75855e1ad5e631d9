"""The settings of the rule by which a `Task` turns probabilities into labels."""

import dataclasses
from typing import Annotated

import numpy as np
from msgspec import Meta

from cnntrans_tf.runtime.validation import check_value

METRICS = ("auto", "accuracy", "macro-f1", "micro-f1")
Probability = Annotated[float, Meta(ge=0, le=1, description="a number from 0 to 1")]


@dataclasses.dataclass(frozen=True)
class Decision:
    """The rule leaves the probabilities themselves as they are, and so calibrated.

    Attributes:
        metric: What the rule is tuned for.
        weights: What each class's probability is multiplied by, when classes are ranked.
        thresholds: The probability from which each of several labels is given.
        at_least_one: Whether a row that reaches no threshold takes its likeliest class.
        min_confidence: No label is given below this probability.
    """

    metric: str = "accuracy"
    weights: list[float] | None = None
    thresholds: list[float] | None = None
    at_least_one: bool = False
    min_confidence: Probability = 0.0

    def __post_init__(self) -> None:
        check_value("min_confidence", self.min_confidence, Probability)

    def ranked(self, probabilities: np.ndarray, count: int) -> np.ndarray:
        """The numbers of each row's first `count` classes."""
        return np.argsort(-self.weighted(probabilities), axis=1, kind="stable")[:, :count]

    def weighted(self, probabilities: np.ndarray) -> np.ndarray:
        if self.weights is None:
            return probabilities
        return probabilities * np.array(self.weights, np.float32)
