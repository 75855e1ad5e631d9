"""Almost Stochastic Order (del Barrio et al. 2018; Dror, Shlomov and Reichart 2019)."""

import numpy as np
import scipy
from numpy.typing import ArrayLike

from cnntrans_tf.errors import InputError

RESAMPLES = 1000


def violation_ratio(a: ArrayLike, b: ArrayLike) -> float:
    """The share of the squared distance between the quantile functions where B is above A.

    It is 0 if A is better at every quantile, 1 if B is, and 0.5 if the two are the same.

    >>> violation_ratio([1, 5], [2, 3])
    0.2
    """
    return float(_ratios(_scores(a).reshape(1, -1), _scores(b).reshape(1, -1))[0])


def aso(
    a: ArrayLike, b: ArrayLike, alpha: float = 0.05, comparisons: int = 1, seed: int = 0
) -> float:
    """`eps_min`, an upper confidence bound on the violation ratio. Below 0.2, A beats B.

    Args:
        a: One score for each run, higher being better. To pool data sets, give a row for each.
            The data sets are then fixed, and runs are resampled within each.
        b: The same for the other head.
        alpha: The chance of a false claim, over all the comparisons.
        comparisons: How many pairs are tested, for Bonferroni's correction.
        seed: Seeds the bootstrap.
    """
    if not 0 < alpha < 1 or comparisons < 1:
        raise InputError(
            f"alpha must be between 0 and 1, and comparisons at least 1, "
            f"not {alpha!r} and {comparisons!r}."
        )
    random = np.random.default_rng(seed)
    spread = _ratios(_resample(_scores(a), random), _resample(_scores(b), random)).std()
    return float(
        np.clip(violation_ratio(a, b) + scipy.special.ndtri(1 - alpha / comparisons) * spread, 0, 1)
    )


def _scores(values: ArrayLike) -> np.ndarray:
    scores = np.atleast_2d(np.asarray(values, float))
    if scores.ndim != 2 or not scores.size or not np.isfinite(scores).all():
        raise InputError("Give one finite score for each run, and at least one run.")
    return scores


def _resample(scores: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return np.hstack([random.choice(row, (RESAMPLES, len(row))) for row in scores])


def _ratios(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """One ratio for each row. The quantile functions are steps, so the integral is exact."""
    n = a.shape[1]
    m = b.shape[1]
    edges = np.union1d(np.arange(n + 1) * m, np.arange(m + 1) * n)
    gaps = np.sort(b)[:, edges[:-1] // n] - np.sort(a)[:, edges[:-1] // m]
    # Equal scores can differ in their last bits, and a ratio of such gaps would be noise.
    gaps[np.abs(gaps) <= 1e-12 * np.abs(a).max()] = 0
    total = np.square(gaps) @ np.diff(edges)
    violated = np.square(np.maximum(gaps, 0)) @ np.diff(edges)
    return np.divide(violated, total, out=np.full(len(total), 0.5), where=total > 0)
