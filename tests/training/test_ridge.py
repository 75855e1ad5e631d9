"""The closed forms, against refitting without each group."""

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import approx_fprime
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import rbf_kernel

import cnntrans_tf as ct
from cnntrans_tf.splits.stratified import shared_groups, whole_groups
from cnntrans_tf.training.closed_form.kernel_tuning import left_out_error, tune
from cnntrans_tf.training.closed_form.projected_kernel import ProjectedKernel
from cnntrans_tf.training.closed_form.ridge import LandmarkRidge, solve_exact, solve_sparse


def rbf(rows, landmarks):
    return rbf_kernel(rows, landmarks, gamma=1)


def problem(seed, rows=40):
    random = np.random.default_rng(seed)
    x, y = (random.normal(size=(rows, size)).astype(np.float32) / 3 for size in (6, 2))
    groups = np.where(np.arange(rows) < 15, 0, random.integers(1, rows, rows))
    return x, y, random.permutation(groups)


def refitted(make, x, y, groups):
    result = np.empty_like(y)
    for group in np.unique(groups):
        own = groups == group
        result[own] = make().fit(x[~own], y[~own]).predict(x[own])
    return result


@pytest.mark.parametrize("seed", range(3))
def test_exact(seed):
    x, y, groups = problem(seed)
    coefficients, left_out = solve_exact(rbf(x, x), y, groups, 0.2)

    def make():
        return KernelRidge(alpha=0.2, kernel="rbf", gamma=1)

    np.testing.assert_allclose(coefficients, make().fit(x, y).dual_coef_, atol=1e-4)
    np.testing.assert_allclose(left_out, refitted(make, x, y, groups), atol=1e-4)


@pytest.mark.parametrize("count", [10, 25], ids=["a group above the landmarks", "below"])
def test_landmarks(count):
    x, y, groups = problem(count)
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
    left_out = model.left_out(read, every, groups, np.where(every < count, every, -1))
    refits = [expected(groups != group)[row] for row, group in enumerate(groups)]
    np.testing.assert_allclose(left_out, refits, atol=1e-4)


def test_the_tuning_error_and_its_gradient():
    x, y, groups = problem(0)
    x, y = x.astype(float), y.astype(float)
    distances = np.array([np.square(part[:, None] - part).sum(-1) for part in np.hsplit(x, 3)])

    def error(point):
        return left_out_error(point, distances, y, shared_groups(groups))

    point = np.log([1, 1, 1, 0.2])
    expected = refitted(lambda: KernelRidge(alpha=0.2, kernel="rbf", gamma=1), x, y, groups)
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


def test_parts_keep_groups_whole():
    groups = np.random.default_rng(0).integers(60, size=200)
    parts = whole_groups(groups, 25)
    assert sorted(np.concatenate(parts)) == list(range(200))
    assert sum(len(set(groups[part])) for part in parts) == len(set(groups))
    assert len(parts) == 8


def test_the_projected_kernel_and_the_layer_that_serves_it():
    random = np.random.default_rng(0)
    spreads = np.r_[0.3, 0.3, 0.3, np.full(9, 0.03)]
    marks, rows = (np.float32(random.normal(size=(count, 12)) * spreads) for count in (30, 7))
    np.testing.assert_allclose(ProjectedKernel(marks, 99, 0)(rows), rbf(rows, marks), atol=1e-5)
    kernel = ProjectedKernel(marks, 3, 0)
    assert 1e-5 < np.abs(kernel(rows) - rbf(rows, marks)).max() < 0.01
    assert np.linalg.eigvalsh(kernel(marks)).min() > -1e-5

    layer, coefficients = ct.layers.ProjectedRBFScores(2, 30, 3), random.normal(size=(30, 2))
    layer.build((None, 2, 6))
    maps = [np.full((2, 1), 0.5), kernel.basis, kernel.linear_map(coefficients)]
    layer.set_weights([*maps, kernel.projected, kernel.norms, coefficients, np.array([1, 2])])
    expected = kernel(rows) @ coefficients + [1, 2]
    np.testing.assert_allclose(layer(2 * rows.reshape(7, 2, 6)), expected, atol=1e-4)
