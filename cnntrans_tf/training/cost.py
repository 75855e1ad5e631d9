"""Guessing how long a run will take, from its matrix products and this machine's speed at them."""

import functools
import time

import tensorflow as tf

from cnntrans_tf.backbone.checkpoint import Architecture
from cnntrans_tf.recipe import Recipe
from cnntrans_tf.sizes import KERNEL_SIZE, convolved_length
from cnntrans_tf.training.fitting import CHECKS

# The share of a bare matrix product's speed that a training step reaches.
_EFFICIENCY = 0.7


@functools.cache
def multiplications_per_second() -> float:
    size = 4096 if tf.config.get_visible_devices("GPU") else 768
    matrix, times = tf.ones((size, size)), []
    for _ in range(10):
        started = time.perf_counter()
        float(tf.matmul(matrix, matrix)[0, 0])
        times.append(time.perf_counter() - started)
    return size**3 / min(times)


def estimate_seconds(
    head: str,
    recipe: Recipe,
    architecture: Architecture,
    rows: tuple[int, int],
    length: float,
    speed: float | None = None,
) -> float:
    """A whole run on `rows` training and validation rows, of `length` tokens on average."""
    steps, batch_size = recipe.plan(rows[0])
    passes = 3 * steps * batch_size + CHECKS * rows[1]  # A gradient costs two forward passes.
    per_row = _multiplications(head, recipe, architecture, length)
    return passes * per_row / (_EFFICIENCY * (speed or multiplications_per_second()))


def _multiplications(head: str, recipe: Recipe, architecture: Architecture, length: float) -> float:
    """In one row's forward pass. Linear heads count as free."""
    hidden, options = architecture.hidden_dim, recipe.head_options
    attention = 4 * hidden**2 + 2 * hidden * length
    tuned = architecture.num_layers if recipe.fine_tune == "all" else int(recipe.fine_tune)
    total = tuned * length * (attention + 2 * hidden * architecture.intermediate_dim)
    if head == "tokens":
        total += options.get("encoder_layers", 0) * length * (attention + 2 * hidden**2)
        if count := options.get("conv_layers", 0):
            filters = options["filters"]
            total += length * options["kernel_size"] * filters * (hidden + (count - 1) * filters)
    elif head.endswith("trans-enc"):
        width = options.get("model_dim") or convolved_length(hidden, KERNEL_SIZE)
        wide = 2 * options.get("feed_forward_ratio", 1) * hidden**2
        total += architecture.num_layers * (6 * width**2 + 7 * width * hidden + wide)
    return total
