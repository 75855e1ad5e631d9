"""Ridge regression on sparse rows, by conjugate gradients on all outputs at once."""

import numpy as np
from scipy import sparse

_ITERATIONS = 40
_TOLERANCE = 1e-4  # Of the squared residual.


def solve_sparse(rows: sparse.csr_array, targets: np.ndarray, ridge: float) -> np.ndarray:
    """The weights, `[columns, outputs]`. scikit-learn's solvers take one output at a time."""
    transposed = rows.T.tocsr()
    dual, residual, direction = np.zeros_like(targets), targets.copy(), targets.copy()
    size = first = _dots(residual, residual)
    for _ in range(_ITERATIONS):
        moved = rows @ (transposed @ direction) + ridge * direction
        step = size / _dots(direction, moved)
        dual += step * direction
        residual -= step * moved
        size, before = _dots(residual, residual), size
        if size.sum() < _TOLERANCE * first.sum():
            break
        direction = residual + size / before * direction
    return transposed @ dual


def _dots(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", first, second) + np.float32(1e-20)
