"""Calibrating `auto` on many classes, where one temperature for all rows is not enough.

A ridge regression's close calls are right more often than their scores suggest. Wrong training
labels make that worse, since the temperature rises to explain them.
"""

import dataclasses

import numpy as np
import scipy

from cnntrans_tf.errors import option
from cnntrans_tf.heads import Blend
from cnntrans_tf.layers.row_temperature import lead
from cnntrans_tf.records import Features
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.training.candidate import Candidate
from cnntrans_tf.training.record import Findings

# Among fewer classes, a wrong label cannot be told from a near miss.
_MIN_CLASSES = 20
_MIN_ROWS = 100
_MAX_SCORES = 2_000_000  # Rows times classes. Two numbers need no more.
_PRIOR_SPREAD = 0.5


def with_row_temperature(fitted: Candidate, rows: Features) -> Candidate:
    """The head under a `RowTemperature`, which is fitted to its predictions for those `rows`."""
    held = fitted.predictions
    checked = held.among(rows)
    if not rows.task.is_exclusive or rows.spec.num_classes < _MIN_CLASSES:
        return fitted
    if len(checked.rows) < max(_MIN_ROWS, len(held.rows) / 2):
        return fitted
    checked = checked.take(slice(None, None, 1 + checked.probabilities.size // _MAX_SCORES))
    targets = checked.rows.targets
    noise = share_of_wrong_labels(checked.probabilities, targets)
    if noise >= 0.02:
        log.info(
            f"About {noise:.0%} of the training labels look wrong. {option('report')} lists them."
        )
    factor, power = fit_row_temperature(checked.logits, targets, noise, checked.rows.weights)
    probabilities = _probabilities(held.logits, factor, power).astype(np.float32)
    return dataclasses.replace(
        fitted,
        head=Blend(rows.spec, [fitted.head], [factor, power]),
        held_out=dataclasses.replace(held, probabilities=probabilities),
        findings=fitted.findings | Findings(wrong_labels=noise),
    )


def share_of_wrong_labels(probabilities: np.ndarray, targets: np.ndarray) -> float:
    """Of labels that are wrong at random, half fall among the less likely half of the classes.

    Where the model is sure of a row, a right label hardly ever does.
    """
    own = probabilities[np.arange(len(targets)), targets]
    is_far = own < np.median(probabilities, axis=1)
    is_sure = probabilities.max(axis=1) > 0.5
    return min(0.25, 2 * float(is_far[is_sure].sum() / (is_sure.sum() + 20)))


def fit_row_temperature(
    logits: np.ndarray, targets: np.ndarray, noise: float, row_weights: np.ndarray | None = None
) -> tuple[float, float]:
    """The factor for the logits and the power, if a share `noise` of the targets is random.

    They are fitted to whether the likeliest class is right, since that is what confidence means.
    The log loss over all classes would leave it a few points too high.
    """
    rows, classes = logits.shape
    is_right = logits.argmax(axis=1) == targets
    usual = float(lead(logits, np).mean())
    logits = logits.astype(float)

    def unpack(point: np.ndarray) -> tuple[float, float]:
        return float(np.exp(point[0]) * usual ** -point[1]), float(point[1])

    def loss(point: np.ndarray) -> float:
        confidence = _probabilities(logits, *unpack(point)).max(axis=1)
        chance = (1 - noise) * confidence + noise / classes
        losses = -np.log(np.where(is_right, chance, 1 - chance) + 1e-12)
        return np.average(losses, weights=row_weights) + point @ point / 2 / _PRIOR_SPREAD**2 / rows

    return unpack(scipy.optimize.minimize(loss, [0, 0], bounds=[(-2, 2), (-0.95, 0.5)]).x)


def _probabilities(logits: np.ndarray, factor: float, power: float) -> np.ndarray:
    return scipy.special.softmax(factor * logits * lead(logits, np) ** power, axis=1)
