"""The arithmetic of CNN[CLS], for any number of modules in one pass."""

from collections.abc import Sequence

import numpy as np
from keras import KerasTensor, ops

from cnntrans_tf.layers.adaptive_max_pooling import adaptive_max
from cnntrans_tf.layers.sizes import STRIDE, convolved_length


def convolve_and_pool(
    stack: KerasTensor,
    kernels: Sequence[KerasTensor],
    biases: Sequence[KerasTensor],
    output_dim: int,
) -> KerasTensor:
    """`[batch, layers, hidden]` to `[modules, batch, layers, output_dim]`.

    Each module has a kernel `[groups, taps, in, out]` and a bias `[groups, out]`. The convolutions
    of all groups and modules are one matrix product with a block-diagonal matrix, which on so few
    channels is far cheaper than convolution ops. Positions stay on the first axis until the end,
    so that picking windows copies whole rows.
    """
    _, layers, hidden = stack.shape
    groups, taps = kernels[0].shape[:2]
    length = convolved_length(hidden, taps)
    signal = ops.transpose(stack, [2, 0, 1])
    starts = STRIDE * np.arange(length)
    patches = ops.concatenate([ops.take(signal, starts + tap, 0) for tap in range(taps)], axis=-1)

    # [modules, groups, taps, in, out] to [taps, groups, in, modules, groups, out].
    blocks = ops.transpose(ops.stack(kernels), [2, 1, 3, 0, 4])[:, :, :, :, None, :]
    diagonal = ops.cast(np.eye(groups).reshape(groups, 1, 1, groups, 1), stack.dtype)
    matrix = ops.reshape(blocks * diagonal, [taps * layers, -1])
    maps = ops.matmul(ops.reshape(patches, [-1, taps * layers]), matrix)
    maps = ops.add(maps, ops.reshape(ops.stack(biases), [-1]))

    # tanh only rises, so it can follow the maximum.
    pooled = ops.tanh(adaptive_max(ops.reshape(maps, [length, -1]), output_dim, axis=0))
    pooled = ops.reshape(ops.transpose(pooled), [-1, len(kernels), layers, output_dim])
    return ops.transpose(pooled, [1, 0, 2, 3])
