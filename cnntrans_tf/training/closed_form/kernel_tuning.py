"""Choosing an RBF kernel's weight for each block of features, and its ridge, by leave-one-out."""

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize
from threadpoolctl import threadpool_limits

from cnntrans_tf.splits.stratified import shared_groups
from cnntrans_tf.training.closed_form.ridge import inverse_root, solve_exact, squared_norms

FIRST_SCALE = 0.3
FIRST_RIDGE = 0.1
# Below this, float32 cannot tell the ridge from rounding in a kernel of thousands of rows.
MIN_RIDGE = 3e-3
_EVALUATIONS = 14


def tune(
    blocks: np.ndarray, targets: np.ndarray, groups: np.ndarray, spread: float = 1.0
) -> tuple[np.ndarray, float]:
    """The weights `w` of `exp(-sum_b w_b mean((x_b - z_b)^2))`, and the ridge.

    It descends the left-out squared error. A prior keeps the logarithms of the weights within about
    `spread` of each other, so that few rows move them little. A spread of 0 keeps them equal.

    Args:
        blocks: Standardised features, `[rows, blocks, width]`.
        targets: Centred, `[rows, outputs]`.
        groups: Rows with the same number are left out together.
    """
    count = blocks.shape[1]
    squares = distances(blocks if spread else blocks.reshape(len(blocks), 1, -1))
    start = np.log([*[FIRST_SCALE / len(squares)] * len(squares), FIRST_RIDGE])
    shared = shared_groups(groups)

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        error, gradient = left_out_error(point, squares, targets, shared)
        # As a log likelihood, so that the data outweighs the prior as rows are added.
        loss = len(targets) / 2 * np.log(error)
        gradient = len(targets) / 2 * gradient / error
        apart = np.append(point[:-1] - point[:-1].mean(), 0) / (spread or 1) ** 2
        drift = np.append(
            np.full(len(squares), np.mean(point[:-1] - start[:-1])), point[-1] - start[-1]
        )
        loss += apart @ point / 2 + (drift[0] ** 2 + drift[-1] ** 2) / 8
        drift[:-1] /= len(squares)
        return loss, gradient + apart + drift / 4

    bounds = [(start[0] - 5, start[0] + 3)] * len(squares) + [(np.log(MIN_RIDGE), np.log(30))]
    # L-BFGS's first step is as long as the gradient, which grows with the rows.
    scale = max(1.0, len(targets) / 100)
    # On a busy machine, BLAS's threads wait for each other at every one of these many small steps.
    with threadpool_limits(1, "blas"):
        result = minimize(
            lambda point: tuple(value / scale for value in objective(point)),
            start,
            jac=True,
            method="L-BFGS-B",
            bounds=bounds,
            options={"maxfun": _EVALUATIONS, "ftol": 1e-5},
        )
    weights = np.exp(result.x[:-1])
    return weights if spread else np.full(count, weights[0] / count), float(np.exp(result.x[-1]))


def left_out_error(
    point: np.ndarray, squares: np.ndarray, targets: np.ndarray, shared: list[np.ndarray]
) -> tuple[float, np.ndarray]:
    """The summed squared error and its gradient, at the logarithms of the weights and the ridge."""
    weights = np.exp(point[:-1]).astype(squares.dtype)
    ridge = float(np.exp(point[-1]))
    kernel = np.exp(-np.tensordot(weights, squares, 1))
    root = inverse_root(kernel.copy(), ridge)
    lower = lapack.get_lapack_funcs("lauum", (root,))(root, lower=True, overwrite_c=True)[0]
    inverse = lower + np.tril(lower, -1).T
    coefficients = inverse @ targets
    diagonal = np.diag(inverse)[:, None]
    residuals = coefficients / diagonal
    pulled = residuals / diagonal
    weighted = inverse * np.sum(pulled * residuals, axis=1)
    for rows in shared:
        block = np.linalg.inv(inverse[np.ix_(rows, rows)])
        residuals[rows] = block @ coefficients[rows]
        pulled[rows] = block @ residuals[rows]
        weighted[:, rows] = inverse[:, rows] @ (residuals[rows] @ pulled[rows].T)
    # The error's derivative by each entry of the kernel.
    slope = 2 * (weighted @ inverse - (inverse @ pulled) @ coefficients.T)
    by_weight = -weights * (squares.reshape(len(weights), -1) @ (slope * kernel).ravel())
    return float(np.square(residuals).sum()) + 1e-9, np.append(by_weight, ridge * np.trace(slope))


def layer_distances(vectors: np.ndarray) -> np.ndarray:
    """The mean squared difference between every two rows, once they are standardised."""
    vectors = vectors.astype(np.float32)
    return distances(((vectors - vectors.mean(axis=0)) / (vectors.std(axis=0) + 1e-3))[:, None])[0]


def left_out_untuned(squares: np.ndarray, targets: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The left-out predictions of the kernel that `tune` starts from."""
    return solve_exact(np.exp(squares * np.float32(-FIRST_SCALE)), targets, groups, FIRST_RIDGE)[1]


def distances(blocks: np.ndarray) -> np.ndarray:
    """For each block, the mean squared difference between every two rows."""
    rows, count, width = blocks.shape
    result = np.empty((count, rows, rows), np.float32)
    for number in range(count):
        values = np.ascontiguousarray(blocks[:, number], np.float32) / np.float32(width**0.5)
        norms = squared_norms(values)
        result[number] = norms[:, None] + norms - 2 * (values @ values.T)
    return result
