"""What the heads that are solved in closed form share."""

import numpy as np

from cnntrans_tf.data.examples import Examples, has_tuples
from cnntrans_tf.errors import InputError
from cnntrans_tf.records import Features
from cnntrans_tf.ridge.units import whole_units

# Left-out scores are kept for no more rows, and rows times classes, than these.
_MOST_SCORED_ROWS = 50_000
_MOST_SCORES = 20_000_000


class Targets:
    """The labels as 0/1 rows less their mean, made for a few rows at a time."""

    def __init__(self, train: Features) -> None:
        if not len(train) or train.targets.min() < 0:
            raise InputError("Training needs rows, each with a label among the spec's classes.")
        self.labels, classes = train.targets, train.spec.num_classes
        counts = (
            self.labels.sum(axis=0)
            if self.labels.ndim == 2
            else np.bincount(self.labels, minlength=classes)
        )
        self.mean = (counts / len(train)).astype(np.float32)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        if self.labels.ndim == 2:
            return self.labels[rows] - self.mean
        values = np.tile(-self.mean, (len(rows), 1))
        values[np.arange(len(rows)), self.labels[rows]] += 1
        return values


def sample_rows(rows: Examples | Features, count: int, classes: int, seed: int) -> np.ndarray:
    """Of more than `classes` classes it takes a few whole, so that no row is alone in its own."""
    random, labels = np.random.default_rng(seed), np.asarray(rows.labels)
    order = random.permutation(len(rows))
    if labels.ndim == 1 and not has_tuples(labels):
        names, numbers = np.unique(labels, return_inverse=True)
        ranks = random.permutation(len(names))[numbers[order]]
        order = order[np.argsort(ranks // classes, kind="stable")]
    return order[:count]


def scored_rows(train: Features, seed: int) -> np.ndarray:
    """The rows that get left-out scores: all, or of very many, a sample of whole units."""
    most = min(_MOST_SCORED_ROWS, _MOST_SCORES // train.spec.num_classes)
    return (
        np.arange(len(train))
        if len(train) <= most
        else np.sort(whole_units(train.units, most, seed)[0])
    )
