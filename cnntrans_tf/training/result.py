"""What fitting a head gives, however it is fitted."""

import dataclasses
from typing import Any

import keras
import numpy as np

from cnntrans_tf.records import Features


@dataclasses.dataclass(frozen=True)
class HeldOut:
    """Probabilities for `rows` from a model that was not trained on them, and by which `method`."""

    rows: Features
    probabilities: np.ndarray
    method: str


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
