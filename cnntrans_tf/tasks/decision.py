"""The settings of the rule by which a `Task` turns probabilities into labels."""

import dataclasses
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta

from cnntrans_tf.runtime.validation import check_value

METRICS = ("auto", "accuracy", "macro-f1", "micro-f1")
# Why a row has no answer, by the number that `Task.reasons` gives it. The last that holds counts.
REASONS = ("", "low confidence", "out of scope", "empty text")
Probability = Annotated[float, Meta(ge=0, le=1, description="a number from 0 to 1")]


class Outputs(NamedTuple):
    """What a model makes of some rows, as arrays or as tensors in a graph.

    Attributes:
        novelty: How unlike the training rows each is. Only a rule with a `max_novelty` needs it.
        is_empty: Marks those that have nothing to go by.
        embedding: A unit vector for each, under which like texts lie close.
    """

    probabilities: np.ndarray
    novelty: np.ndarray | None = None
    is_empty: np.ndarray | None = None
    embedding: np.ndarray | None = None

    def take(self, rows: np.ndarray | slice) -> "Outputs":
        return Outputs(*(None if values is None else values[rows] for values in self))  # type: ignore[arg-type]


@dataclasses.dataclass(frozen=True)
class Decision:
    """The rule leaves the probabilities themselves as they are, and so calibrated.

    Attributes:
        metric: What the rule is tuned for.
        weights: What each class's probability is multiplied by, when classes are ranked.
        thresholds: The probability from which each of several labels is given.
        at_least_one: Whether a row that reaches no threshold takes its likeliest class.
        min_confidence: No label is given below this probability.
        max_novelty: None is given above this, which costs the share `out_of_scope` of the ordinary
            texts.
        unknown: The number of a class that stands for no answer.
        radius: How far a predicted number's interval reaches on each side.
    """

    metric: str = "accuracy"
    weights: list[float] | None = None
    thresholds: list[float] | None = None
    at_least_one: bool = False
    min_confidence: Probability = 0.0
    out_of_scope: float = 0.0
    max_novelty: float | None = None
    unknown: int | None = None
    radius: float | None = None

    def __post_init__(self) -> None:
        check_value("min_confidence", self.min_confidence, Probability)

    @property
    def withholds(self) -> bool:
        """Whether it leaves some rows unanswered. An empty text is then one of them."""
        return bool(self.min_confidence or self.out_of_scope) or self.unknown is not None

    def always_answering(self) -> "Decision":
        return dataclasses.replace(
            self, min_confidence=0.0, out_of_scope=0.0, max_novelty=None, unknown=None
        )

    def ranked(self, probabilities: np.ndarray, count: int) -> np.ndarray:
        """The numbers of each row's first `count` classes."""
        return np.argsort(-self.weighted(probabilities), axis=1, kind="stable")[:, :count]

    def weighted(self, probabilities: np.ndarray) -> np.ndarray:
        if self.weights is None:
            return probabilities
        return probabilities * np.array(self.weights, np.float32)
