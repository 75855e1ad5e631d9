"""One label in each row, from classes that have an order."""

import contextlib
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np

from cnntrans_tf.tasks.decision import Decision
from cnntrans_tf.tasks.single_label import SingleLabel

_NEIGHBOUR = 0.5  # What a class's target is, beside that of the true class one step away.


class Ordinal(SingleLabel):
    """The classes are in their order. A row gets the median, which has the least mean error."""

    name = "ordinal"
    skewed_metric = None

    def softened(self, truth: np.ndarray, ops: ModuleType = np) -> np.ndarray:
        """A row is some evidence for the classes next to its own."""
        steps = np.arange(truth.shape[1])
        blur = _NEIGHBOUR ** np.square(steps - steps[:, None])
        return ops.matmul(truth, np.float32(blur / blur.sum(axis=1, keepdims=True)))

    def picked(self, rule: Decision, probabilities: np.ndarray, ops: ModuleType = np) -> np.ndarray:
        count = probabilities.shape[1]
        # For each class, how far the weight of those up to it is above that of the rest.
        signs = 2 * np.tri(count, dtype=np.float32).T - 1
        is_below = ops.matmul(rule.weighted(probabilities), signs) < 0
        return ops.equal(
            ops.sum(ops.where(is_below, 1, 0), axis=1, keepdims=True), np.arange(count)
        )

    def numbers(
        self,
        rule: Decision,
        probabilities: np.ndarray,
        classes: Sequence[Any],
        ops: ModuleType = np,
    ) -> dict[str, np.ndarray]:
        return {"expected": ops.matmul(probabilities, levels_of(classes)[:, None])}


def levels_of(classes: Sequence[Any]) -> np.ndarray:
    """Each class as a number: its own if all have one, and else its place from 1."""
    with contextlib.suppress(ValueError):
        return np.array([float(str(name).replace(",", ".")) for name in classes], np.float32)
    return np.arange(1, len(classes) + 1, dtype=np.float32)


ORDINAL = Ordinal()
