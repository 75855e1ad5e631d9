"""Making probabilities mean what they say, and measuring whether they do."""

import dataclasses
import functools

import numpy as np
import scipy

from cnntrans_tf.tasks.task import Fit, Task

# The priors' standard deviations.
_BIAS_SPREAD = 0.3  # Of a class's own bias.
_FREQUENCY_SPREAD = 1.0  # Of the multiple of its log frequency that all classes share.
_SCALE_SPREAD = 0.5  # Of the scale's logarithm.
_BINS = 15


@dataclasses.dataclass(frozen=True)
class Calibration:
    """`logits = scale * scores + bias`, where each may be one number or one for each class.

    `loss` is the summed log loss on the rows that it was fitted to.
    """

    task: Task
    scale: np.ndarray | float
    bias: np.ndarray | float
    loss: float

    def logits(self, scores: np.ndarray) -> np.ndarray:
        return self.scale * scores + self.bias

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        return self.task.probabilities(self.logits(scores)).astype(np.float32)


def fit_temperature(
    task: Task,
    scores: np.ndarray,
    truth: np.ndarray,
    row_weights: np.ndarray | None = None,
    neutral: float = 1.0,
) -> Calibration:
    """The one scale under which held-out `scores` best explain the `truth`. Their order stays.

    As in Platt's method, the truth is smoothed by about one row's worth, so that a few rows that
    are all right do not make a model certain.

    Args:
        scores: `[rows, classes]`.
        truth: Of the same shape: zeros and ones, or another model's probabilities.
        row_weights: How much each row counts.
        neutral: The fewer the rows, the nearer the scale stays to this.
    """
    rows = len(scores)
    if not rows:
        return Calibration(task, neutral, 0.0, 0.0)
    doubt = 1 / (rows + 2)
    centre = task.centre(truth)
    smoothed = (1 - doubt) * truth + doubt * task.probabilities(np.zeros_like(scores[:1]) + centre)
    offsets = scores - centre

    def loss(stray: float) -> float:
        losses = task.cross_entropy(
            np.float32(neutral * np.exp(stray)) * offsets + centre, smoothed
        )
        mean = np.average(losses.astype(float), weights=row_weights)
        return float(rows * mean + (stray / _SCALE_SPREAD) ** 2 / 2)

    best = scipy.optimize.minimize_scalar(loss, bounds=(-5, 5), options={"xatol": 0.01})
    scale = neutral * float(np.exp(best.x))
    return Calibration(task, scale, (1 - scale) * centre, float(best.fun))


def fit_scale_and_bias(
    task: Task,
    scores: np.ndarray,
    targets: np.ndarray,
    row_weights: np.ndarray | None = None,
    neutral: float = 1.0,
) -> Calibration:
    """`fit_temperature` with a bias for each class, for scores that are not yet logits."""
    fit = functools.partial(_fit_softmax, neutral=neutral, counts=row_weights)
    return Calibration(task, *task.calibrate(fit, scores, targets))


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


def _fit_softmax(
    scores: np.ndarray, truth: np.ndarray, neutral: float, counts: np.ndarray | None
) -> Fit:
    rows, classes = scores.shape
    if not rows:
        return np.array(neutral), np.zeros(classes), 0.0
    places = np.arange(rows)
    counts = np.ones(rows, np.float32) if counts is None else counts / counts.mean()
    spread = float(np.ptp(scores, axis=1).mean()) or 1
    doubt = 1 / (rows + 2)
    # Each class's bias is a shared multiple of its log frequency, and a small part of its own.
    frequencies = np.log(np.bincount(truth, counts, classes) + 0.5)
    frequencies -= frequencies.mean()
    step = min(_BIAS_SPREAD * rows**0.5, classes**0.5)  # Evens the parameters' scales out.

    def unpack(point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return point[0] / spread, point[1] * frequencies + step * point[2:]

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        scale, bias = unpack(point)
        logits = np.float32(scale) * scores + bias.astype(np.float32)
        logs = scipy.special.log_softmax(logits, axis=1)
        right = np.mean(counts * logs[places, truth], dtype=float)
        every = np.mean(counts * logs.mean(axis=1), dtype=float)
        slope = np.exp(logs) - doubt / classes
        slope[places, truth] -= 1 - doubt
        slope *= counts[:, None]
        by_class = slope.mean(axis=0, dtype=float)

        stray = np.log(scale / neutral) / _SCALE_SPREAD
        shared = point[1] / _FREQUENCY_SPREAD
        own = step * point[2:] / _BIAS_SPREAD
        prior = (stray**2 + shared**2 + own @ own) / 2
        by_scale = (np.vdot(slope, scores) + stray / _SCALE_SPREAD / scale) / spread / rows
        by_frequency = by_class @ frequencies + shared / _FREQUENCY_SPREAD / rows
        by_bias = step * (by_class + own / _BIAS_SPREAD / rows)
        loss = prior / rows - (1 - doubt) * right - doubt * every
        return loss, np.concatenate([[by_scale, by_frequency], by_bias])

    result = scipy.optimize.minimize(
        objective,
        np.concatenate([[2.0], np.zeros(classes + 1)]),
        jac=True,
        method="L-BFGS-B",
        bounds=[(0.02, 400.0)] + [(-20.0, 20.0)] * (classes + 1),
        options={"maxfun": 80, "ftol": 1e-7},
    )
    return *unpack(result.x), rows * float(result.fun)
