"""Class centres from labelled rows, class names and unlabelled texts, all as unit vectors."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax
from sklearn.preprocessing import normalize

# How many labelled rows a class's name is worth, and all its unlabelled texts together.
_NAME_ROWS, _UNLABELLED_ROWS = 2, 6
_ROUNDS = 5
_SHARPNESS = 4  # Of a text's soft assignment to classes, per standard deviation of the cosines.


class Centres(NamedTuple):
    """A row's scores are `vector @ directions + offsets`."""

    directions: np.ndarray
    offsets: np.ndarray

    def scores(self, vectors: np.ndarray) -> np.ndarray:
        return vectors @ self.directions + self.offsets


def find_centres(
    sums: np.ndarray, counts: np.ndarray, names: np.ndarray | None, unlabelled: np.ndarray | None
) -> Centres:
    """With `unlabelled` texts, this is soft k-means in which rows and names hold each class still.

    Args:
        sums: Of each class's labelled rows, `[classes, hidden]`.
        counts: How many those are.
        names: A vector for each class, which is zero if it has no name.
        unlabelled: `[rows, hidden]`.
    """
    names = np.zeros_like(sums) if names is None else names
    if unlabelled is None and not counts.any():
        return Centres(names.T, np.zeros(len(names), np.float32))
    # Names share a direction, and texts another. Each is centred on its own kind.
    mean = sums.sum(axis=0) / counts.sum() if unlabelled is None else unlabelled.mean(axis=0)
    is_named = names.any(axis=1, keepdims=True)
    names = is_named * (names - names.sum(axis=0) / max(2, int(is_named.sum())))
    anchors = sums - counts[:, None] * mean + _NAME_ROWS * names
    centres = normalize(anchors)
    if unlabelled is not None:
        texts = normalize(unlabelled - mean)
        for _ in range(_ROUNDS):
            cosines = texts @ centres.T
            shares = softmax(cosines * (_SHARPNESS / (cosines.std() + 1e-6)), axis=1)
            pulls = shares.T @ texts / (shares.sum(axis=0)[:, None] + 1)
            centres = normalize(anchors + _UNLABELLED_ROWS * pulls)
    return Centres(centres.T, -centres @ mean)
