"""What ridge regression is fitted to, and on which rows."""

import numpy as np

from cnntrans_tf.data.examples import Examples
from cnntrans_tf.metrics.calibration import Calibration, fit_calibration, neutral_weight
from cnntrans_tf.records import Features
from cnntrans_tf.training.closed_form.groups import whole_groups
from cnntrans_tf.training.trainer import check_trainable

# Left-out scores are kept for no more rows, and rows times classes, than these.
_MAX_SCORED_ROWS = 50_000
_MAX_SCORES = 20_000_000
_SHARPNESS = 8.0  # About what turns the score of one label among several into a logit.


class Targets:
    """The labels as 0/1 rows less their weighted mean, made for a few rows at a time."""

    def __init__(self, train: Features) -> None:
        check_trainable(train)
        self.matrix = train.task.matrix(train.targets, train.spec.num_classes)[:, :-1]
        self.weights = np.ones(len(train), np.float32) if train.weights is None else train.weights
        self.mean = (self.weights.astype(float) @ self.matrix / len(train)).astype(np.float32)

    def __getitem__(self, rows: np.ndarray | slice) -> np.ndarray:
        return self.matrix[rows].toarray() - self.mean


def lone_rows(train: Features) -> np.ndarray:
    """Marks the rows whose class has no other text or group.

    Left out, such a row is wrong under any model, so it can tune and calibrate nothing.
    """
    if train.task.multi_label:
        return np.zeros(len(train), bool)
    groups = np.unique(train.split_groups, return_inverse=True)[1]
    classes = np.unique(np.stack([train.targets, groups]), axis=1)[0]
    return np.bincount(classes)[train.targets] == 1


def telling_rows(train: Features, held: Features) -> np.ndarray:
    """Marks those of `held`, which are some of the training rows, that are not `lone_rows`."""
    return ~lone_rows(train)[np.isin(train.rows, held.rows)]


def calibrate_left_out(train: Features, rows: np.ndarray, scores: np.ndarray) -> Calibration:
    """For ridge regression's left-out `scores` on some of the training `rows`."""
    is_lone, count = lone_rows(train), scores.shape[1]
    neutral = _SHARPNESS if train.task.multi_label else neutral_weight(scores)

    def fit_to(scores: np.ndarray, targets: np.ndarray, rows: np.ndarray) -> Calibration:
        row_weights = train.take(rows).weights
        return fit_calibration(train.task, [scores], targets, True, neutral, row_weights)

    if not is_lone.any():
        return fit_to(scores, train.targets[rows], rows)
    classes = np.unique(train.targets[~is_lone])
    weights, bias = np.full((1, count), neutral), np.zeros(count)
    if len(classes) < 2:
        return Calibration(train.task, weights, bias, 0.0)
    telling = ~is_lone[rows]
    targets = np.searchsorted(classes, train.targets[rows][telling])
    fit = fit_to(scores[telling][:, classes], targets, rows[telling])
    # A class that could not be checked is treated like the least favoured of the others.
    weights[:], bias[:] = fit.weights[0, 0], fit.bias.min()
    bias[classes] = fit.bias
    return Calibration(train.task, weights, bias, fit.loss)


def sample_rows(rows: Examples | Features, count: int, classes: int, seed: int) -> np.ndarray:
    """Of more than `classes` classes it takes a few whole, so that no row is alone in its own."""
    random = np.random.default_rng(seed)
    order = random.permutation(len(rows))
    if not rows.task.multi_label:
        names, numbers = np.unique(np.asarray(rows.labels), return_inverse=True)
        ranks = random.permutation(len(names))[numbers[order]]
        order = order[np.argsort(ranks // classes, kind="stable")]
    return order[:count]


def scored_rows(train: Features, seed: int) -> np.ndarray:
    """The rows that get left-out scores: all, or of very many, a sample of whole groups."""
    most = min(_MAX_SCORED_ROWS, _MAX_SCORES // train.spec.num_classes)
    if len(train) <= most:
        return np.arange(len(train))
    return np.sort(whole_groups(train.split_groups, most, seed)[0])
