"""The bootstrap over rows."""

from collections.abc import Sequence

import numpy as np
import scipy

from cnntrans_tf.tasks.agreement import Agreement

RESAMPLES = 10_000
_SCORE_RESAMPLES = 200


def bootstrap_interval(agreement: Agreement, metric: str) -> list[float]:
    """The 95% interval of one model's score."""
    rows, random = len(agreement.right), np.random.default_rng(0)
    draws = (random.integers(rows, size=rows) for _ in range(_SCORE_RESAMPLES))
    values = [agreement.score(metric, np.bincount(draw, minlength=rows)) for draw in draws]
    # Centred on the score, since resampling thins small classes out and so lowers macro-F1.
    ends = agreement.score(metric) + np.quantile(values, [0.025, 0.975]) - np.median(values)
    # Rows that are all right resample alike, yet prove no more than Wilson's interval allows.
    most = scipy.stats.binomtest(rows, rows).proportion_ci(method="wilson").low
    return ends.clip([0, 1 - most], [most, 1]).tolist()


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
