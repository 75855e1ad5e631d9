"""What fitting a head gives, however it is fitted."""

import dataclasses
from typing import Any

import keras
import numpy as np

from cnntrans_tf.records import Features


@dataclasses.dataclass(frozen=True)
class HeldOut:
    """Probabilities for `rows` from a model that was not trained on them, and by which `method`.

    Of rows that the user held out, `seen` marks those that copy a training row all the same.
    """

    rows: Features
    probabilities: np.ndarray
    method: str
    seen: np.ndarray | None = None

    def take(self, mask: np.ndarray) -> "HeldOut":
        return HeldOut(self.rows.take(mask), self.probabilities[mask], self.method)

    def unseen(self) -> "HeldOut":
        return self if self.seen is None else self.take(~self.seen)


@dataclasses.dataclass(frozen=True)
class FitResult:
    """`validation` is the rows that were watched. `selected` says if they picked the weights.

    A head that is solved has `held_out` instead, from the training rows. `notes` are for the user.
    """

    head: keras.Model
    history: dict[str, list[float]]
    steps: int
    seconds: float
    rows: int
    validation: Features | None
    selected: bool
    held_out: HeldOut | None = None
    notes: dict[str, Any] = dataclasses.field(default_factory=dict)
