"""Quantising a linear layer's weights."""

import numpy as np

from cnntrans_tf.backbone.weights import Weights

# Only to find the channels that run large, which depends little on the text.
PROBES = [
    "Why has my order not arrived yet? I paid for it on 12 May, and nobody answers!",
    "A slow, clumsy film, though its last half hour is wonderful.",
    "The company's shares fell 4.5% on Tuesday after it cut its forecast (again).",
    "Who wrote the first dictionary?",
    "ok thanks",
    'She said: "Rivers flood in spring; so the village, which lies low, built a wall." It held.',
]
_SMOOTHING = 0.5  # How much of a channel's size moves from its activations into its weights.


def quantize(kernel: np.ndarray, largest: np.ndarray) -> Weights:
    """The matrix as `int8` with `scales` for its columns, and the `evening` of its input.

    A few of BERT's channels take `largest` values that are many times the rest's, and would leave
    those only a few of the 256 steps. Dividing them down, and their weights up, changes no product.
    """
    usual = max(float(np.quantile(largest, 0.9)), 1e-6)
    factors = np.maximum(largest / usual, 1) ** _SMOOTHING
    values, scales = quantize_columns(kernel * factors[:, None])
    return {"int8": values, "scales": scales, "evening": (1 / factors).astype(np.float32)}


def quantize_columns(kernel: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Int8 values and each column's scale.

    Without VNNI, a CPU adds the products of two neighbouring rows in 16 bits. Keeping every such
    pair within 128 means that none overflows, so all CPUs give the same sums.
    """
    pairs = np.pad(kernel, [(0, len(kernel) % 2), (0, 0)]).reshape(-1, 2, kernel.shape[1])
    largest = np.maximum(np.abs(pairs.sum(axis=1)).max(axis=0), np.abs(kernel).max(axis=0))
    scales = (np.maximum(largest, 1e-12) / 127).astype(np.float32)
    return np.rint(kernel / scales).astype(np.int8), scales
