"""Quantising a checkpoint, and running it where an `Encoder` would."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from cnntrans_tf.backbone.checkpoint import Checkpoint
from cnntrans_tf.backbone.converted import RELATIVE_BIAS, Arrays, converted
from cnntrans_tf.backbone.int8.onnx_graph import FEEDS, LINEARS, open_session
from cnntrans_tf.backbone.loading import read_weights
from cnntrans_tf.backbone.packing import Packing
from cnntrans_tf.backbone.tokenizers.tokenizer import Tokenizer
from cnntrans_tf.runtime.threads import cpu_streams, cpu_threads

# Only to find the channels that run large, which depends little on the text.
_PROBES = [
    "Why has my order not arrived yet? I paid for it on 12 May, and nobody answers!",
    "A slow, clumsy film, though its last half hour is wonderful.",
    "The company's shares fell 4.5% on Tuesday after it cut its forecast (again).",
    "Who wrote the first dictionary?",
    "ok thanks",
    'She said: "Rivers flood in spring; so the village, which lies low, built a wall." It held.',
]
_SMOOTHING = 0.5  # How much of a channel's size moves from its activations into its weights.


class Int8Encoder:
    """Called as an `Encoder` is. Only the linear layers are in int8."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.architecture = checkpoint.architecture
        weights = converted(checkpoint, "int8", _quantize)
        self._relative = weights.get(RELATIVE_BIAS)
        # Each stream's own thread works too.
        self._session = open_session(self.architecture, weights, cpu_threads() - cpu_streams() + 1)

    def __call__(
        self, inputs: dict[str, tf.Tensor], stop: int, stacks: Sequence[str], **_: Any
    ) -> dict[str, Any]:
        packing = Packing(inputs["lengths"], self.architecture.num_heads, "float32", self._relative)
        names = [f"states_{layer}" for layer in range(stop)]

        def run(*values: np.ndarray) -> list[np.ndarray]:
            return list(self._session.run(names, dict(zip(FEEDS, values, strict=True))))

        outputs = tf.numpy_function(run, _feeds(inputs, packing), [tf.float32] * stop)
        shape = (None, self.architecture.hidden_dim)
        states = [tf.ensure_shape(x, shape) for x in tf.nest.flatten(outputs)]
        pooled = {
            kind: tf.stack([packing.pool(kind, x, inputs["segments"]) for x in states], axis=1)
            for kind in stacks
        }
        return {"states": states, **pooled}


def _feeds(inputs: dict[str, tf.Tensor], packing: Packing) -> list[tf.Tensor]:
    indices = [*packing.split, packing.merge, packing.attention_bias]
    return [inputs["ids"], inputs["segments"], packing.positions, *indices]


def _quantize(checkpoint: Checkpoint) -> Arrays:
    """Each matrix as int8 with a scale for each column, and a factor that evens its input out.

    A few of BERT's channels are many times larger than the rest, and would leave those only a few
    of the 256 steps. Dividing them down, and their weights up, changes no product.
    """
    weights, architecture = read_weights(checkpoint), checkpoint.architecture
    tokenizer = Tokenizer(checkpoint.vocabulary, architecture.max_sequence_length)
    tokens = tokenizer(tf.constant(_PROBES))
    packing = Packing(tokens.lengths, architecture.num_heads, "float32", weights.get(RELATIVE_BIAS))
    feeds = _feeds(tokens._asdict(), packing)
    names = [f"{layer}/{name}" for layer in range(architecture.num_layers) for name in LINEARS]
    session = open_session(architecture, weights, 0, [f"{name}/input" for name in names])
    values = {name: feed.numpy() for name, feed in zip(FEEDS, feeds, strict=True)}
    for name, x in zip(names, session.run([f"{n}/input" for n in names], values), strict=True):
        kernel, sizes = weights.pop(f"{name}/kernel"), np.abs(x).max(axis=0)
        usual = max(float(np.quantile(sizes, 0.9)), 1e-6)
        factors = np.maximum(sizes / usual, 1) ** _SMOOTHING
        weights[f"{name}/evening"] = (1 / factors).astype(np.float32)
        evened = kernel * factors[:, None]
        weights[f"{name}/int8"], weights[f"{name}/scales"] = quantize_columns(evened)
    return weights


def quantize_columns(kernel: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Int8 values and each column's scale.

    Without VNNI, a CPU adds the products of two neighbouring rows in 16 bits. Keeping every such
    pair within 128 means that none overflows, so all CPUs give the same sums.
    """
    pairs = np.pad(kernel, [(0, len(kernel) % 2), (0, 0)]).reshape(-1, 2, kernel.shape[1])
    largest = np.maximum(np.abs(pairs.sum(axis=1)).max(axis=0), np.abs(kernel).max(axis=0))
    scales = (np.maximum(largest, 1e-12) / 127).astype(np.float32)
    return np.rint(kernel / scales).astype(np.int8), scales
