"""Calibrating `auto` on many classes, where one temperature for all rows is not enough.

A ridge regression's close calls are right more often than their scores suggest. Wrong training
labels make that worse, since the temperature rises to explain them.
"""

import dataclasses

import numpy as np
import scipy

from cnntrans_tf.heads import Blend
from cnntrans_tf.layers.row_temperature import lead
from cnntrans_tf.records import Features
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.training.closed_form.targets import telling_rows
from cnntrans_tf.training.result import FitResult

# Among fewer classes, a wrong label cannot be told from a near miss.
_MIN_CLASSES = 20
_MIN_ROWS = 100
_MAX_SCORES = 2_000_000  # Rows times classes. Two numbers need no more.
_PRIOR_SPREAD = 0.5


def recalibrate(solved: FitResult, train: Features) -> FitResult:
    """`solved` under a `RowTemperature`, which is fitted to its left-out rows."""
    assert solved.held_out is not None
    held, classes = solved.held_out, train.spec.num_classes
    if train.task.multi_label or classes < _MIN_CLASSES:
        return solved
    telling = np.flatnonzero(telling_rows(train, held.rows))
    if len(telling) < max(_MIN_ROWS, len(held.rows) / 2):
        return solved
    telling = telling[:: 1 + len(telling) * classes // _MAX_SCORES]
    told, logits = held.rows.take(telling), train.task.logits(held.probabilities)
    noise = share_of_wrong_labels(held.probabilities[telling], told.targets)
    if noise >= 0.02:
        log.info(f"About {noise:.0%} of the training labels look wrong. --report lists them.")
    factor, power = fit_row_temperature(logits[telling], told.targets, noise, told.weights)
    probabilities = _probabilities(logits, factor, power).astype(np.float32)
    return dataclasses.replace(
        solved,
        head=Blend(train.spec, [solved.head], [factor, power]),
        held_out=dataclasses.replace(held, probabilities=probabilities),
        notes={**solved.notes, "wrong_labels": noise},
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
    (rows, classes), is_right = logits.shape, logits.argmax(axis=1) == targets
    logits, usual = logits.astype(float), float(lead(logits, np).mean())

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
