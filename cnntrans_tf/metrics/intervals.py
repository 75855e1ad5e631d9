"""Intervals for scores. Rows with the same value in `groups` are not independent evidence."""

from collections.abc import Sequence

import numpy as np

from cnntrans_tf.tasks.agreement import Agreement

RESAMPLES = 10_000
_Z = 1.959964  # For 95%.


def accuracy_interval(right: np.ndarray, groups: np.ndarray | None = None) -> list[float]:
    """Wilson's 95% interval for the share of rows that are `right`."""
    rows = len(right) / design_effect(right, groups)
    return [float(end) for end in _wilson(right.mean(), rows)]


def f1_interval(agreement: Agreement, metric: str, groups: np.ndarray | None = None) -> list[float]:
    """The 95% interval of `macro-f1` or `micro-f1`. Each side is the wider of two estimates.

    The delta method sees that one mistake costs two classes, but finds no doubt in a class that
    is always missed, or never. Wilson's interval for each class has that doubt (Zou and Donner's
    way of combining them, 2008).
    """
    hits = agreement.hits
    totals = agreement.true + agreement.chosen
    if metric == "micro-f1":
        hits = hits.sum(axis=1)[:, None]
        totals = totals.sum(axis=1)[:, None]
    classes = np.flatnonzero(totals.sum(axis=0))
    if not len(classes):
        return [0.0, 1.0]
    hits = hits[:, classes]
    totals = totals[:, classes]
    found = hits.sum(axis=0, dtype=float)
    sizes = totals.sum(axis=0, dtype=float)
    f1 = 2 * found / sizes

    influence = (hits @ (2 / sizes) - totals @ (f1 / sizes)) / len(classes)
    by_rows = _Z * np.linalg.norm(_group_sums(influence, groups))

    # F1 is 2J / (1 + J), where J is the share of hits among the rows that involve the class.
    involved = sizes - found
    jaccard = np.array(_wilson(found / involved, involved / design_effect(agreement.right, groups)))
    by_classes = np.linalg.norm(2 * jaccard / (1 + jaccard) - f1, axis=1) / len(classes)

    below, above = np.maximum(by_rows, by_classes)
    return np.clip([f1.mean() - below, f1.mean() + above], 0, 1).tolist()


def design_effect(right: np.ndarray, groups: np.ndarray | None) -> float:
    """How many rows are worth one independent row, when those of a group stand or fall together."""
    if groups is None:
        return 1.0
    most = np.square(_group_sums(np.ones(len(right)), groups)).sum() / len(right)
    errors = right - right.mean()
    if not errors.any():
        return float(most)
    ratio = np.square(_group_sums(errors, groups)).sum() / np.square(errors).sum()
    return float(np.clip(ratio, 1, most))


def _group_sums(values: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    if groups is None:
        return values
    return np.bincount(np.unique(groups, return_inverse=True)[1], values)


def _wilson(share: np.ndarray, rows: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
    middle = share * rows + _Z**2 / 2
    spread = _Z * np.sqrt(rows * share * (1 - share) + _Z**2 / 4)
    low = (middle - spread) / (rows + _Z**2)
    high = (middle + spread) / (rows + _Z**2)
    return np.clip(low, 0, share), np.clip(high, share, 1)


def paired_interval(
    differences: Sequence[np.ndarray],
    groups: Sequence[np.ndarray] | None = None,
    alpha: float = 0.05,
    seed: int = 0,
) -> tuple[float, float]:
    """A percentile interval for the mean difference between two heads on the same rows.

    Args:
        differences: For each data set, each row's difference in score. Data sets weigh alike.
        groups: For each data set, each row's key. Rows with one key are resampled together.
        alpha: The share of resamples left outside the interval.
        seed: Seeds the bootstrap.
    """
    random = np.random.default_rng(seed)
    means = np.zeros(RESAMPLES)
    for place, values in enumerate(differences):
        keys = np.arange(len(values)) if groups is None else groups[place]
        group = np.unique(keys, return_inverse=True)[1]
        totals = np.stack([np.bincount(group, values).round(9), np.bincount(group)], axis=1)
        # Groups come in few kinds, so drawing a count for each kind is the same as drawing
        # groups, and costs no more for a million rows than for a hundred.
        kinds, counts = np.unique(totals, axis=0, return_counts=True)
        drawn = random.multinomial(counts.sum(), counts / counts.sum(), RESAMPLES) @ kinds
        means += drawn[:, 0] / drawn[:, 1] / len(differences)
    low, high = np.quantile(means, [alpha / 2, 1 - alpha / 2])
    return float(low), float(high)
