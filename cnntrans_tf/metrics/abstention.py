"""Giving no answer below a confidence: what that buys, and where to draw the line."""

import numpy as np
import scipy

from cnntrans_tf.metrics.intervals import design_effect
from cnntrans_tf.metrics.scores import Answered, Forecast

_SHARES = (1, 0.95, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1)
_ALPHA = 0.05  # The chance that any floor's bound is too high.
_MIN_START_ROWS = 25


def coverage(forecast: Forecast) -> list[Answered]:
    """For about each tenth of the rows, the `min_confidence` that answers it, and the accuracy."""
    floors, counts, hits = _curve(forecast)
    rows = len(forecast.truth)
    places = np.unique(np.searchsorted(counts, np.ceil(np.multiply(_SHARES, rows) - 1e-9)))
    return [
        Answered(min_confidence=floors[n], share=counts[n] / rows, accuracy=hits[n] / counts[n])
        for n in places[::-1]
    ]


def assured_accuracies(forecast: Forecast) -> tuple[np.ndarray, np.ndarray]:
    """Each floor, from the highest, and the accuracy that new rows above it will have at least.

    All the bounds hold together 19 times in 20, so any floor may be picked by looking at them.
    This is fixed-sequence testing from several starts (Angelopoulos and others, "Learn then Test",
    2021). The floors that answer all rows, half, a quarter and so on share the chance of an error.
    From each, Clopper and Pearson's bound carries on to lower floors, and can only fall.
    """
    truth = forecast.truth
    floors, counts, hits = map(np.array, _curve(forecast))
    halvings = max(0, int(np.log2(len(truth) / _MIN_START_ROWS)))
    starts = np.unique(np.searchsorted(counts, len(truth) / 2 ** np.arange(halvings + 1)))
    effect = design_effect(forecast.chosen == truth, forecast.groups)
    right = hits / effect
    wrong = (counts - hits) / effect
    bounds = np.nan_to_num(scipy.stats.beta.ppf(_ALPHA / len(starts), right, wrong + 1))
    assured = np.zeros(len(floors))
    for start in starts:
        assured[start:] = np.maximum(assured[start:], np.minimum.accumulate(bounds[start:]))
    return floors, assured


def _curve(forecast: Forecast) -> tuple[list[float], list[int], list[int]]:
    """Each floor of four decimals, from the highest, with the rows answered and right."""
    chosen = forecast.chosen
    confidence = forecast.task.confidence(forecast.probabilities, chosen).astype(float)
    levels, places = np.unique(-np.floor(confidence * 1e4), return_inverse=True)
    counts = np.bincount(places)
    hits = np.bincount(places, chosen == forecast.truth).astype(int)
    floors = [*(-levels[:-1] / 1e4).tolist(), 0.0]
    return floors, counts.cumsum().tolist(), hits.cumsum().tolist()
