"""Keeping trials' models, so that a later trial of the same structure traces nothing."""

import gc
import math
from collections.abc import Callable

import keras
import numpy as np

_KEPT_MODELS = 3
_MAX_PARAMETERS = 60_000_000  # Each is held four times: itself, its first value and Adam's two.


class TracedModels:
    """The few that were used last."""

    def __init__(self) -> None:
        self._kept: dict[str, tuple[keras.Model, list[np.ndarray]]] = {}

    def fresh(self, structure: str, build: Callable[[], keras.Model]) -> keras.Model:
        """A model as `build` gives it, down to the state of its dropout."""
        if structure in self._kept:
            model, first = self._kept[structure] = self._kept.pop(structure)
            for variable, value in zip(_state(model), first, strict=True):
                variable.assign(value)
            return model
        while len(self._kept) >= _KEPT_MODELS or self._parameters() > _MAX_PARAMETERS:
            del self._kept[next(iter(self._kept))]
        keras.backend.clear_session(free_memory=False)
        gc.collect()
        model = build()
        self._kept[structure] = model, [variable.numpy() for variable in _state(model)]
        return model

    def release(self, structure: str) -> None:
        """For a model that has failed, or that is now another's to keep."""
        self._kept.pop(structure, None)

    def _parameters(self) -> int:
        return sum(math.prod(value.shape) for _, first in self._kept.values() for value in first)


def _state(model: keras.Model) -> list[keras.Variable]:
    """Without the metrics' variables, which change when it is compiled."""
    metrics = {id(variable) for variable in model.metrics_variables}
    return [variable for variable in model.variables if id(variable) not in metrics]
