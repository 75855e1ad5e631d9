"""Making probabilities mean what they say, and measuring whether they do."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np
import scipy

from cnntrans_tf.tasks.task import Fit, Task

# The priors' standard deviations: of a class's own bias, of the multiple of its log frequency that
# all classes share, and of the logarithm of the weights' sum.
_BIAS_SPREAD, _FREQUENCY_SPREAD, _WEIGHT_SPREAD = 0.3, 1.0, 0.5
_BINS = 15


@dataclasses.dataclass(frozen=True)
class Calibration:
    """`logits = sum_k weights[k] * scores[k] + bias`, with weights `[models, classes]`.

    `loss` is the summed log loss on the rows that it was fitted to.
    """

    task: Task
    weights: np.ndarray
    bias: np.ndarray
    loss: float

    def probabilities(self, scores: Sequence[np.ndarray]) -> np.ndarray:
        logits = sum((w * s for w, s in zip(self.weights, scores, strict=True)), self.bias)
        return self.task.probabilities(logits).astype(np.float32)


def fit_calibration(
    task: Task,
    scores: Sequence[np.ndarray],
    targets: np.ndarray,
    bias: bool = True,
    neutral: float = 1.0,
    row_weights: np.ndarray | None = None,
) -> Calibration:
    """The weights, none negative, under which models' held-out `scores` best explain `targets`.

    As in Platt's method, those are smoothed by about one row's worth, so that a few rows that are
    all right do not make a model certain. Without `bias`, one model's ranking of the classes stays.
    The fewer the rows, the nearer the weights' sum stays to `neutral`, and the bias to 0.
    """
    fit = functools.partial(_fit, bias=bias, neutral=neutral, counts=row_weights)
    return Calibration(task, *task.calibrate(fit, scores, targets))


def neutral_weight(scores: np.ndarray) -> float:
    """What gives a row's scores the range that a fair classifier's logits have."""
    spread = float(np.ptp(scores, axis=1).mean()) if len(scores) else 0.0
    return (1 + 1.5 * float(np.log(scores.shape[1]))) / (spread or 1)


def reliability(confidence: np.ndarray, right: np.ndarray) -> np.ndarray:
    """For each of 15 even bins that has rows: their mean confidence, share right and number."""
    bins = np.minimum((confidence * _BINS).astype(int), _BINS - 1)
    counts = np.bincount(bins)
    sums = np.stack([np.bincount(bins, confidence), np.bincount(bins, right), counts**2], axis=1)
    return sums[counts > 0] / counts[counts > 0, None]


def calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
    """The expected calibration error: the gap between confidence and accuracy, over the bins."""
    expected, actual, counts = reliability(confidence, right).T
    return float(np.average(np.abs(expected - actual), weights=counts))


def _fit(
    scores: Sequence[np.ndarray],
    truth: np.ndarray,
    bias: bool,
    neutral: float,
    counts: np.ndarray | None,
) -> Fit:
    rows, classes = scores[0].shape
    models, places = len(scores), np.arange(rows)
    if not rows:
        return np.full(models, neutral / models), np.zeros(classes), 0.0
    counts = np.ones(rows, np.float32) if counts is None else counts / counts.mean()
    spreads = np.array([np.ptp(values, axis=1).mean() or 1 for values in scores], np.float64)
    doubt = 1 / (rows + 2)
    # Each class's bias is a shared multiple of its log frequency, and a small part of its own.
    prior = np.log(np.bincount(truth, counts, classes) + 0.5)
    prior -= prior.mean()
    step = min(_BIAS_SPREAD * rows**0.5, classes**0.5)  # Evens the parameters' scales out.

    def unpack(point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        offsets = point[models] * prior + step * point[models + 1 :] if bias else np.zeros(classes)
        return point[:models] / spreads, offsets

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        weights, offsets = unpack(point)
        terms = (np.float32(w) * s for w, s in zip(weights, scores, strict=True))
        logs = scipy.special.log_softmax(sum(terms, offsets.astype(np.float32)), axis=1)
        right = np.mean(counts * logs[places, truth], dtype=float)
        every = np.mean(counts * logs.mean(axis=1), dtype=float)
        loss, slope = -(1 - doubt) * right - doubt * every, np.exp(logs) - doubt / classes
        slope[places, truth] -= 1 - doubt
        slope *= counts[:, None]
        gradient = np.array([np.vdot(slope, values) for values in scores]) / spreads / rows
        total = weights.sum() + 1e-6
        stray = np.log(total / neutral) / _WEIGHT_SPREAD
        loss += stray**2 / 2 / rows
        gradient += stray / _WEIGHT_SPREAD / total / spreads / rows
        if not bias:
            return loss, gradient
        own = step * point[models + 1 :] / _BIAS_SPREAD**2 / rows
        by_class = slope.mean(axis=0, dtype=float)
        shared = point[models] / _FREQUENCY_SPREAD**2 / rows
        loss += (own @ (step * point[models + 1 :]) + shared * point[models]) / 2
        by_frequency = by_class @ prior + shared
        return loss, np.concatenate([gradient, [by_frequency], step * (by_class + own)])

    start = np.concatenate([np.full(models, 2 / models), np.zeros(classes + 1 if bias else 0)])
    bounds = [(0.02, 400.0)] * models + [(-20.0, 20.0)] * (len(start) - models)
    limits = {"maxfun": 80, "ftol": 1e-7}
    result = scipy.optimize.minimize(
        objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=limits
    )
    return *unpack(result.x), rows * float(result.fun)
