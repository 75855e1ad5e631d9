"""Scores where labels are numbers, or ratings that stand for numbers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cnntrans_tf.data.labels import Label, folded
from cnntrans_tf.tasks.agreement import Agreement
from cnntrans_tf.tasks.task import UNSEEN

NUMBER_TITLES = {"pearson": "Pearson", "spearman": "Spearman", "mae": "MAE", "rmse": "RMSE"}
NUMBER_METRICS = (*NUMBER_TITLES, "r2")
_RESAMPLES = 400
_MAX_DRAWS = 4_000_000  # Rows times resamples. With many rows, fewer resamples will do.
_MAX_RATINGS = 11


def score_errors(errors: Agreement, groups: np.ndarray | None) -> dict[str, Any]:
    """Each metric, and its 95% interval from resampling the groups."""
    rows = len(errors.right)
    numbers = np.arange(rows) if groups is None else np.unique(groups, return_inverse=True)[1]
    random = np.random.default_rng(0)
    draws = []
    for _ in range(np.clip(_MAX_DRAWS // rows, 40, _RESAMPLES)):
        repeats = random.exponential(size=numbers.max() + 1)[numbers]
        draws.append([errors.score(metric, repeats) for metric in NUMBER_METRICS])
    result: dict[str, Any] = {"rows": rows}
    for metric, ends in zip(
        NUMBER_METRICS, np.quantile(draws, [0.025, 0.975], axis=0).T, strict=True
    ):
        result |= {metric: errors.score(metric), f"{metric}_interval": ends.tolist()}
    return result


def are_ratings(classes: Sequence[Label]) -> bool:
    """Whether they are whole numbers in a short run, such as 1 to 5."""
    names = [folded(name) for name in classes]
    if not all(name.removeprefix("-").isdecimal() and len(name) < 4 for name in names):
        return False
    return 3 <= len(names) <= _MAX_RATINGS and np.ptp(list(map(int, names))) < _MAX_RATINGS


def score_ratings(truth: np.ndarray, chosen: np.ndarray, levels: np.ndarray) -> dict[str, float]:
    """From class numbers, of which those that are `UNSEEN` are left out."""
    is_known = truth != UNSEEN
    true = levels[truth[is_known]].astype(float)
    given = levels[chosen[is_known]].astype(float)
    errors = np.abs(true - given)
    step = np.diff(np.sort(levels)).min()
    by_chance = true.var() + given.var() + (true.mean() - given.mean()) ** 2
    return {
        "mae": float(errors.mean()),
        "within_one": float(np.mean(errors <= 1.001 * step)),
        "quadratic_kappa": float(1 - np.square(errors).mean() / by_chance) if by_chance else 1.0,
    }
