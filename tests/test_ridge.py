"""The closed forms, against refitting without each unit."""

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import approx_fprime
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import rbf_kernel

from cnntrans_tf.ridge.kernel import LandmarkRidge, rbf, solve_exact
from cnntrans_tf.ridge.sparse import solve_sparse
from cnntrans_tf.ridge.tuning import left_out_error, tune
from cnntrans_tf.ridge.units import shared_units, whole_units


def problem(seed, rows=40):
    random = np.random.default_rng(seed)
    x, y = (random.normal(size=(rows, size)).astype(np.float32) / 3 for size in (6, 2))
    units = np.where(np.arange(rows) < 15, 0, random.integers(1, rows, rows))
    return x, y, random.permutation(units)


def refitted(make, x, y, units):
    result = np.empty_like(y)
    for unit in np.unique(units):
        own = units == unit
        result[own] = make().fit(x[~own], y[~own]).predict(x[own])
    return result


@pytest.mark.parametrize("seed", range(3))
def test_exact(seed):
    x, y, units = problem(seed)
    coefficients, left_out = solve_exact(rbf(x, x), y, units, 0.2)

    def make():
        return KernelRidge(alpha=0.2, kernel="rbf", gamma=1)

    np.testing.assert_allclose(coefficients, make().fit(x, y).dual_coef_, atol=1e-4)
    np.testing.assert_allclose(left_out, refitted(make, x, y, units), atol=1e-4)


@pytest.mark.parametrize("count", [10, 25], ids=["a unit above the landmarks", "below"])
def test_landmarks(count):
    x, y, units = problem(count)
    marks = x[:count]

    def read(rows):
        return rbf(x[rows], marks), y[rows]

    model = LandmarkRidge(rbf(marks, marks), map(read, np.split(np.arange(40), [7, 30])), 0.2)

    def expected(kept):
        """From the rows that are kept, and the landmarks among them."""
        own = marks[kept[:count]]
        values, vectors = np.linalg.eigh(rbf_kernel(own, gamma=1) + 1e-3 * np.eye(len(own)))
        features = rbf_kernel(x, own, gamma=1) @ vectors / np.sqrt(values)
        return Ridge(0.2, fit_intercept=False).fit(features[kept], y[kept]).predict(features)

    every = np.arange(40)
    np.testing.assert_allclose(rbf(x, marks) @ model.coefficients, expected(every >= 0), atol=1e-4)
    left_out = model.left_out(read, every, units, np.where(every < count, every, -1))
    refits = [expected(units != unit)[row] for row, unit in enumerate(units)]
    np.testing.assert_allclose(left_out, refits, atol=1e-4)


def test_the_tuning_error_and_its_gradient():
    x, y, units = problem(0)
    x, y = x.astype(float), y.astype(float)
    distances = np.array([np.square(part[:, None] - part).sum(-1) for part in np.hsplit(x, 3)])

    def error(point):
        return left_out_error(point, distances, y, shared_units(units))

    point = np.log([1, 1, 1, 0.2])
    expected = refitted(lambda: KernelRidge(alpha=0.2, kernel="rbf", gamma=1), x, y, units)
    assert error(point)[0] == pytest.approx(np.square(y - expected).sum())
    slopes = approx_fprime(point, lambda point: error(point)[0], 1e-6)
    np.testing.assert_allclose(error(point)[1], slopes, atol=1e-4)


def test_tuning_finds_the_block_that_matters():
    blocks = np.random.default_rng(0).normal(size=(200, 4, 5)).astype(np.float32)
    targets = np.sign(blocks[:, 2, :1] + blocks[:, 2, 1:2]) / 2
    weights, _ = tune(blocks, targets, np.arange(200))
    assert weights[2] > 5 * np.delete(weights, 2).max()
    assert np.ptp(tune(blocks, targets, np.arange(200), spread=0)[0]) == 0


def test_sparse():
    rows = sparse.random_array((30, 80), density=0.1, rng=0, dtype=np.float32).tocsr()
    y = problem(0, rows=30)[1]
    expected = Ridge(0.5, fit_intercept=False).fit(rows.toarray(), y).coef_.T
    np.testing.assert_allclose(solve_sparse(rows, y, 0.5), expected, atol=5e-3)


def test_parts_keep_units_whole():
    units = np.random.default_rng(0).integers(60, size=200)
    parts = whole_units(units, 25)
    assert sorted(np.concatenate(parts)) == list(range(200))
    assert sum(len(set(units[part])) for part in parts) == len(set(units))
    assert len(parts) == 8
