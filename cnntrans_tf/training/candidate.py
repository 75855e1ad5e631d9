"""`Candidate`: what fitting a head gives, however it is fitted."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from cnntrans_tf.data.labels import Label
from cnntrans_tf.metrics.scores import Forecast
from cnntrans_tf.records.features import Features
from cnntrans_tf.tasks.decision import Decision, Outputs
from cnntrans_tf.training.record import Findings

if TYPE_CHECKING:
    import keras


@dataclasses.dataclass(frozen=True)
class HeldOut:
    """Probabilities for `rows` from a model that was not trained on them.

    Attributes:
        method: `validation`, `test`, or for training rows `leave-one-out` or `cross-validation`.
        seen: Of rows that the user held out, marks those that copy a training row all the same.
        novelty: How unlike the other training rows each is, once that is known.
    """

    rows: Features
    probabilities: np.ndarray
    method: str
    seen: np.ndarray | None = None
    novelty: np.ndarray | None = None

    @property
    def is_of_training_rows(self) -> bool:
        return self.method not in ("validation", "test")

    @property
    def logits(self) -> np.ndarray:
        return self.rows.task.logits(self.probabilities)

    def take(self, places: np.ndarray | slice) -> "HeldOut":
        probabilities, novelty, *_ = self.outputs.take(places)
        return HeldOut(self.rows.take(places), probabilities, self.method, novelty=novelty)

    @property
    def outputs(self) -> Outputs:
        return Outputs(self.probabilities, self.novelty)

    def has_label(self, label: Label | None) -> np.ndarray:
        """Marks the rows with a label that need not be among the classes."""
        if label is None:
            return np.zeros(len(self.rows), bool)
        return self.rows.task.indicators(self.rows.examples().targets([label]), 1)[:, 0] > 0

    def among(self, rows: Features) -> "HeldOut":
        """For those of `rows` that it has, in rising order. Both are views of one extraction."""
        return self.take(np.intersect1d(self.rows.rows, rows.rows, return_indices=True)[1])

    def unseen(self) -> "HeldOut":
        return self if self.seen is None else self.take(~self.seen)

    def forecast(self, decision: Decision, unknown_label: Label | None = None) -> Forecast:
        rows = self.rows
        assert rows.labels is not None
        forecast = Forecast(
            rows.task, decision, rows.labels, self.probabilities, rows.split_groups, self.novelty
        )
        if unknown_label is None:
            return forecast
        return forecast.with_unknown(rows.examples(), rows.classes, unknown_label)


@dataclasses.dataclass(frozen=True)
class Candidate:
    """A fitted head, with all that it takes to weigh it against others.

    Attributes:
        held_out: Its out-of-fold predictions, or those for its validation rows, if it had any.
        cost: What it must outweigh to join a blend: the odds against it before rows are seen.
        known_classes: Marks the classes that it has learnt anything of. None is all.
        rows: How many it was trained on.
        selected: Whether the validation rows picked its weights, which flatters their score.
        history: Keras's, if it was trained by gradient.
    """

    name: str
    head: "keras.Model"
    held_out: HeldOut | None
    cost: float = 0.0
    known_classes: np.ndarray | None = None
    rows: int = 0
    steps: int = 0
    seconds: float = 0.0
    selected: bool = False
    history: dict[str, list[float]] = dataclasses.field(default_factory=dict)
    findings: Findings = dataclasses.field(default_factory=Findings)

    @property
    def predictions(self) -> HeldOut:
        """`held_out`, for work that cannot do without it."""
        assert self.held_out is not None
        return self.held_out

    @property
    def parameters(self) -> int:
        """A head that is solved in closed form has no trainable weights, so all of its count."""
        weights = self.head.trainable_weights or self.head.weights
        return sum(math.prod(weight.shape) for weight in weights)


@dataclasses.dataclass(frozen=True)
class Guidance:
    """What a trainer may take beside its rows.

    Attributes:
        validation: Rows to watch, for whatever trains by gradient. So are the `callbacks`.
        descriptions: Of each class, if the user listed them. Each may be empty.
        unlabelled: More texts to learn from.
        guessed: Some of those, with the labels that an entailment model guesses.
    """

    validation: Features | None = None
    callbacks: "Sequence[keras.callbacks.Callback]" = ()
    progress: bool = True
    descriptions: Mapping[Label, str] | None = None
    unlabelled: Features | None = None
    guessed: Features | None = None

    @property
    def has_side_information(self) -> bool:
        return self.descriptions is not None or self.unlabelled is not None


@dataclasses.dataclass(frozen=True)
class Allowance:
    """A budget in seconds, for training on `rows` rows of `length` tokens on average."""

    seconds: float | None = None
    rows: int = 1
    length: float = 1.0
