"""Making probabilities mean what they say."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax


def fit_sharpness(scores: np.ndarray, truth: np.ndarray) -> float:
    """The factor for `scores`, one over the temperature, whose softmax best fits the labels.

    As in Platt's method, the labels are smoothed by about one row's worth. A few rows that are all
    right then do not make the model certain.
    """
    scores = np.asarray(scores, np.float64)
    spread = np.ptp(scores, axis=1).mean()
    if not spread > 0:
        return 1.0
    doubt = 1 / (len(truth) + 2)

    def loss(exponent: float) -> float:
        logs = log_softmax(np.exp(exponent) / spread * scores, axis=1)
        return -(1 - doubt) * logs[np.arange(len(truth)), truth].mean() - doubt * logs.mean()

    return float(np.exp(minimize_scalar(loss, bounds=(-4, 6), method="bounded").x) / spread)
