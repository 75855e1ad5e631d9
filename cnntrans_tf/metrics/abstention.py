"""Giving no answer below a confidence: what that buys, and where to draw the line."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cnntrans_tf.data.labels import Label
from cnntrans_tf.metrics.scores import Scores, score_agreement
from cnntrans_tf.tasks.decision import Decision
from cnntrans_tf.tasks.task import UNSEEN

_SHARES = (1, 0.95, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1)
_Z = 1.645  # For a bound that holds 95 times in 100.


def coverage(
    truth: np.ndarray, probabilities: np.ndarray, decision: Decision
) -> list[dict[str, Any]]:
    """For about each tenth of the rows, the `min_confidence` that answers it, and the accuracy."""
    floors, counts, hits = _curve(truth, probabilities, decision)
    places = np.unique(np.searchsorted(counts, np.ceil(np.multiply(_SHARES, len(truth)) - 1e-9)))
    return [
        {
            "min_confidence": floors[n],
            "share": counts[n] / len(truth),
            "accuracy": hits[n] / counts[n],
        }
        for n in places[::-1]
    ]


def floor_for(
    target: float, truth: np.ndarray, probabilities: np.ndarray, decision: Decision
) -> float | None:
    """The lowest floor at which the answered rows' Wilson bound reaches `target`, if one does."""
    floors, counts, hits = map(np.array, _curve(truth, probabilities, decision))
    spread = _Z * np.sqrt(hits * (counts - hits) / counts + _Z**2 / 4)
    reached = np.flatnonzero((hits + _Z**2 / 2 - spread) / (counts + _Z**2) >= target)
    return float(floors[reached[-1]]) if len(reached) else None


def score_with_unknown(
    truth: np.ndarray,
    probabilities: np.ndarray,
    classes: Sequence[Label],
    decision: Decision,
    unknown: int,
) -> Scores:
    """No answer counts as the class `unknown`, which may be one past the model's own."""
    task, chosen = decision.task, decision.predictions(probabilities)
    if task.multi_label:
        is_silent = ~chosen.any(axis=1)
        chosen = np.pad(chosen, [(0, 0), (0, len(classes) - chosen.shape[1])])
        chosen[is_silent, unknown] = True
    else:
        chosen = np.where(chosen == UNSEEN, unknown, chosen)
    return score_agreement(task.agreement(truth, chosen, len(classes)), classes)


def _curve(
    truth: np.ndarray, probabilities: np.ndarray, decision: Decision
) -> tuple[list[float], list[int], list[int]]:
    """Each floor of four decimals, from the highest, with the rows answered and right."""
    chosen = decision.choose(probabilities)
    confidence = decision.task.confidence(probabilities, chosen).astype(float)
    levels, places = np.unique(-np.floor(confidence * 1e4), return_inverse=True)
    counts, hits = np.bincount(places), np.bincount(places, chosen == truth).astype(int)
    floors = [*(-levels[:-1] / 1e4).tolist(), 0.0]
    return floors, counts.cumsum().tolist(), hits.cumsum().tolist()
