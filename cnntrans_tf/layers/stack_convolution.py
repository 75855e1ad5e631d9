"""The arithmetic of CNN[CLS], for any number of modules in one pass."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from cnntrans_tf.sizes import STRIDE, convolved_length


def convolve_and_pool(
    stack: tf.Tensor, kernels: Sequence[tf.Tensor], biases: Sequence[tf.Tensor], output_dim: int
) -> tf.Tensor:
    """`[batch, layers, hidden]` to `[modules, batch, layers, output_dim]`.

    Each module has a kernel `[groups, taps, in, out]` and a bias `[groups, out]`. The convolutions
    of all groups and modules are one matrix product with a block-diagonal matrix, which on so few
    channels is far cheaper than convolution ops. Positions stay on the first axis until the end,
    so that picking windows copies whole rows.
    """
    _, layers, hidden = stack.shape
    groups, taps = kernels[0].shape[:2]
    length = convolved_length(hidden, taps)
    signal = tf.transpose(stack, [2, 0, 1])
    starts = STRIDE * np.arange(length)
    patches = tf.concat([tf.gather(signal, starts + tap) for tap in range(taps)], axis=-1)

    # [modules, groups, taps, in, out] to [taps, groups, in, modules, groups, out].
    blocks = tf.transpose(tf.stack(kernels), [2, 1, 3, 0, 4])[:, :, :, :, None, :]
    diagonal = tf.reshape(tf.eye(groups, dtype=stack.dtype), [groups, 1, 1, groups, 1])
    matrix = tf.reshape(blocks * diagonal, [taps * layers, -1])
    maps = tf.matmul(tf.reshape(patches, [-1, taps * layers]), matrix)
    maps = tf.nn.bias_add(maps, tf.reshape(tf.stack(biases), [-1]))

    # tanh only rises, so it can follow the maximum.
    pooled = tf.tanh(_adaptive_max(tf.reshape(maps, [length, -1]), length, output_dim))
    pooled = tf.reshape(tf.transpose(pooled), [-1, len(kernels), layers, output_dim])
    return tf.transpose(pooled, [1, 0, 2, 3])


def _adaptive_max(rows: tf.Tensor, length: int, size: int) -> tf.Tensor:
    """Row i is the maximum over `[floor(i * length / size), ceil((i + 1) * length / size))`."""
    if size == length:
        return rows
    first = np.arange(size) * length // size
    last = -(-(np.arange(size) + 1) * length // size) - 1
    result = tf.gather(rows, first)
    for step in range(1, int((last - first).max()) + 1):
        result = tf.maximum(result, tf.gather(rows, np.minimum(first + step, last)))
    return result
