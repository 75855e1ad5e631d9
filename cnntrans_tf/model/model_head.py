"""A trained model's head, in whichever form is at hand."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Protocol, Self

import numpy as np

import cnntrans_tf as ct

if TYPE_CHECKING:
    import keras


class Scorer(Protocol):
    """From the features in `names` to `probabilities`, and with no backbone an `embedding` too."""

    @property
    def names(self) -> Sequence[str]: ...

    def __call__(self, batch: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]: ...


class ModelHead:
    """Each form is made when it is first needed, so that TensorFlow need not load to predict.

    Args:
        load: Gives the Keras model.
        open_scorer: Gives what predicts in that model's place, if anything does.
    """

    def __init__(
        self, load: "Callable[[], keras.Model]", open_scorer: Callable[[], Scorer] | None = None
    ) -> None:
        self._load = load
        self._open_scorer = open_scorer

    @classmethod
    def of(cls, head: "keras.Model") -> Self:
        return cls(lambda: head)

    @functools.cached_property
    def model(self) -> "keras.Model":
        return self._load()

    @functools.cached_property
    def scorer(self) -> Scorer:
        if self._open_scorer:
            return self._open_scorer()
        model = self.model
        return ct.export.traced_head.TracedHead(model)
