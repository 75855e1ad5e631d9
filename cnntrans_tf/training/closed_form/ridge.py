"""Ridge regression: on a kernel, with every group's left-out prediction, and on sparse rows."""

from collections.abc import Callable, Iterable

import numpy as np
from scipy import linalg, sparse
from scipy.linalg import blas, lapack

from cnntrans_tf.splits.stratified import shared_groups

_JITTER = 1e-3
_CHUNK = 1024
_ITERATIONS = 40
_TOLERANCE = 1e-4  # Of the squared residual.

# From row numbers to those rows' kernel with the landmarks, and their targets.
Reader = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


def squared_norms(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows)


def solve_exact(
    kernel: np.ndarray, targets: np.ndarray, groups: np.ndarray, ridge: float | np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients, and each row's prediction without its group. It overwrites `kernel`.

    With `A = (K + ridge I)^-1`, a group's left-out residuals are `A[u, u]^-1 (A Y)[u]`. A row
    that counts `w` times has a ridge of its own, which is `w` times smaller.
    """
    root = inverse_root(kernel, ridge)
    coefficients = root.T @ (root @ targets)
    residuals = coefficients / squared_norms(root.T)[:, None]
    for rows in shared_groups(groups):
        columns = root[:, rows]
        residuals[rows] = np.linalg.solve(columns.T @ columns, coefficients[rows])
    return coefficients, targets - residuals


def inverse_root(matrix: np.ndarray, ridge: float | np.ndarray) -> np.ndarray:
    """A lower triangle R with `R.T R = (matrix + ridge I)^-1`, in `matrix`'s memory."""
    matrix = matrix if matrix.flags.f_contiguous else matrix.T
    matrix[np.diag_indices_from(matrix)] += ridge
    lower = linalg.cholesky(matrix, lower=True, overwrite_a=True, check_finite=False)
    return lapack.get_lapack_funcs("trtri", (lower,))(lower, lower=True, overwrite_c=True)[0]


class LandmarkRidge:
    """Ridge regression on Nystroem features. Its memory depends on the landmarks alone.

    Args:
        kernel: Between the landmarks. It is overwritten.
        chunks: For some rows at a time, their kernel with the landmarks and their targets.
    """

    def __init__(
        self, kernel: np.ndarray, chunks: Iterable[tuple[np.ndarray, np.ndarray]], ridge: float
    ) -> None:
        whiten = inverse_root(kernel, _JITTER)
        gram = np.zeros(whiten.shape, np.float32, order="F")
        moments = np.zeros((), np.float32)
        for similarities, targets in chunks:
            features = blas.strmm(1, whiten, similarities.T, lower=True, overwrite_b=True)
            gram = blas.ssyrk(1, features, 1, gram, lower=True, overwrite_c=True)
            moments = moments + features @ targets
        root = inverse_root(gram, ridge)
        self._moments = root @ moments
        # From a row's kernel to features in which the hat matrix is a plain product.
        self._map = blas.strmm(1, root, whiten, lower=True, overwrite_b=True)
        self.coefficients = self._map.T @ self._moments

    def left_out(
        self, read: Reader, rows: np.ndarray, groups: np.ndarray, marks: np.ndarray
    ) -> np.ndarray:
        """Predictions for `rows`, which are whole `groups`, each from a fit without its group.

        `marks` has each row's number as a landmark, or -1. A group's landmarks go out with it. Left
        in, with no row of their own to hold them, they would take wild values just where it is.
        """
        largest = max(shared_groups(groups), key=len, default=rows[:0])
        if len(largest) > len(self._map):
            rest = np.delete(np.arange(len(rows)), largest)
            result = np.empty((len(rows), self._moments.shape[1]), np.float32)
            result[largest] = self._refit_without(read, rows[largest], marks[largest])
            if len(rest):
                result[rest] = self.left_out(read, rows[rest], groups[rest], marks[rest])
            return result
        # Taking a row out is observing it with a variance of -1. Taking a landmark out is observing
        # exactly that its coefficient is 0. A lone row makes that a system of two equations.
        features, targets = self._features(read, rows)
        errors = targets - features @ self._moments
        is_mark = marks >= 0
        pins = self._map.T[marks]
        pulls = self.coefficients[marks]
        free = np.maximum(1 - squared_norms(features), 1e-6)[:, None]
        cross = np.where(is_mark, np.einsum("ij,ij->i", features, pins), 0)[:, None]
        size = squared_norms(pins)[:, None]
        residuals = (errors * size + cross * pulls) / (free * size + cross**2)
        for own in shared_groups(groups):
            held = own[is_mark[own]]
            both = np.concatenate([features[own], pins[held]])
            system = np.diag(np.repeat([1.0, 0.0], [len(own), len(held)])) - both @ both.T
            solved = np.linalg.solve(system, np.concatenate([errors[own], -pulls[held]]))
            residuals[own] = solved[: len(own)]
        return targets - residuals

    def _refit_without(self, read: Reader, rows: np.ndarray, marks: np.ndarray) -> np.ndarray:
        """For a group with more rows than there are landmarks, this is the smaller problem."""
        parts = np.array_split(rows, -(-len(rows) // _CHUNK))
        gram = np.eye(len(self._map), dtype=np.float32)
        moments = self._moments.copy()
        for features, targets in (self._features(read, part) for part in parts):
            gram -= features.T @ features
            moments -= features.T @ targets
        pins = self._map[:, marks[marks >= 0]]
        weights, moves = np.hsplit(
            np.linalg.solve(gram, np.hstack([moments, pins])), [moments.shape[1]]
        )
        weights = weights - moves @ np.linalg.solve(pins.T @ moves, pins.T @ weights)
        return np.concatenate([self._features(read, part)[0] @ weights for part in parts])

    def _features(self, read: Reader, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        similarities, targets = read(rows)
        return blas.strmm(1, self._map, similarities.T, lower=True, overwrite_b=True).T, targets


def solve_sparse(rows: sparse.csr_array, targets: np.ndarray, ridge: float) -> np.ndarray:
    """The weights, `[columns, outputs]`. scikit-learn's solvers take one output at a time."""
    transposed = rows.T.tocsr()
    dual = np.zeros_like(targets)
    residual = targets.copy()
    direction = targets.copy()
    size = first = _dots(residual, residual)
    for _ in range(_ITERATIONS):
        moved = rows @ (transposed @ direction) + ridge * direction
        step = size / _dots(direction, moved)
        dual += step * direction
        residual -= step * moved
        before = size
        size = _dots(residual, residual)
        if size.sum() < _TOLERANCE * first.sum():
            break
        direction = residual + size / before * direction
    return transposed @ dual


def _dots(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", first, second) + np.float32(1e-20)
