"""What ridge regression is fitted to, and on which rows."""

import numpy as np

from cnntrans_tf.data.examples import Examples
from cnntrans_tf.records import Features
from cnntrans_tf.training.closed_form.groups import whole_groups
from cnntrans_tf.training.trainer import check_trainable

# Left-out scores are kept for no more rows, and rows times classes, than these.
_MAX_SCORED_ROWS = 50_000
_MAX_SCORES = 20_000_000


class Targets:
    """The labels as 0/1 rows less their mean, made for a few rows at a time."""

    def __init__(self, train: Features) -> None:
        check_trainable(train)
        self.matrix = train.task.matrix(train.targets, train.spec.num_classes)[:, :-1]
        self.mean = (self.matrix.sum(axis=0, dtype=int) / len(train)).astype(np.float32)

    def __getitem__(self, rows: np.ndarray | slice) -> np.ndarray:
        return self.matrix[rows].toarray() - self.mean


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
