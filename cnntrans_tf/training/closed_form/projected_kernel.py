"""The RBF kernel in a form that is small and quick to serve.

`exp(-|x - z|^2)` is `exp(-|x|^2 - |z|^2) exp(2 x . z)`. We split `2 x . z` into its part `p` within
the landmarks' main directions and the small rest `r`, and take `exp(p) + r` for `exp(p + r)`. That
is still a kernel, so it is solved as it will be served. All the rests add up to one linear map.
"""

import numpy as np
from scipy import linalg

from cnntrans_tf.training.closed_form.ridge import squared_norms

_BASIS_ROWS = 2048
_CHUNK = 1024


class ProjectedKernel:
    """Between any rows and the `landmarks`, which it keeps."""

    def __init__(self, landmarks: np.ndarray, rank: int, seed: int) -> None:
        sample = landmarks[np.random.default_rng(seed).permutation(len(landmarks))[:_BASIS_ROWS]]
        self.basis = _main_directions(sample, min(rank, *sample.shape))
        self.landmarks = landmarks
        self.norms = squared_norms(landmarks)
        self.projected = landmarks @ self.basis.T

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        kernel = rows @ self.landmarks.T
        for start in range(0, len(rows), _CHUNK):
            part = rows[start : start + _CHUNK]
            products = kernel[start : start + _CHUNK]
            within = part @ self.basis.T @ self.projected.T
            own = squared_norms(part)[:, None]
            products -= within
            products *= 2 * np.exp(-own) * np.exp(-self.norms)
            products += np.exp(2 * within - own - self.norms)
        return kernel

    def linear_map(self, coefficients: np.ndarray) -> np.ndarray:
        """`[outputs, width]`: the landmarks' rests under these coefficients, summed."""
        weights = 2 * coefficients.T * np.exp(-self.norms)
        return weights @ self.landmarks - weights @ self.projected @ self.basis


def _main_directions(rows: np.ndarray, count: int) -> np.ndarray:
    """Orthonormal, `[count, width]`."""
    largest = len(rows) - count, len(rows) - 1
    mixes = linalg.eigh(rows @ rows.T, subset_by_index=largest, check_finite=False)[1]
    return linalg.qr(rows.T @ mixes[:, ::-1], mode="economic", check_finite=False)[0].T
