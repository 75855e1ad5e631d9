"""The CNN[CLS] module."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import KerasTensor, ops

from cnntrans_tf.errors import InputError
from cnntrans_tf.layers import sizes
from cnntrans_tf.layers.adaptive_max_pooling import adaptive_max
from cnntrans_tf.layers.sizes import STRIDE, Config, Shape, convolved_length

# Matches the paths of this layer's weights, which have a learning rate of their own.
WEIGHT_PATTERN = r".*cnn_cls_(kernel|bias)"


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class CNNCLS(keras.layers.Layer):
    """Convolves groups of adjacent layers along the hidden axis, then pools.

    For each group g, with its layers as channels and a stride of 2:

        h[g, o, i] = tanh(bias[g, o] + sum over t, c of kernel[g, t, c, o] * x[g, c, 2 * i + t])

    Adaptive max pooling brings each row to `output_dim`, and dropout follows. The shape goes from
    `[batch, layers, hidden]` to `[batch, layers, output_dim]`.

    Args:
        output_dim: The paper's `d_m`. By default 380 for a hidden size of 768.
        groups: It must divide the number of layers. By default 3 where that does.
        kernel_size: Taps along the hidden axis.
        dropout: The share of outputs dropped in training.
    """

    def __init__(
        self,
        output_dim: int | None = None,
        groups: int | None = None,
        kernel_size: int = sizes.KERNEL_SIZE,
        dropout: float = 0.3,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if kernel_size < 1:
            raise InputError(f"kernel_size must be at least 1, not {kernel_size}.")
        self.output_dim = output_dim
        self.groups = groups
        self.kernel_size = kernel_size
        self.dropout = dropout
        self.drop = keras.layers.Dropout(dropout, dtype=self.dtype_policy, name="drop")

    def build(self, input_shape: Shape) -> None:
        layers, hidden = sizes.stack_shape(input_shape, "CNNCLS")
        groups = sizes.default_groups(layers) if self.groups is None else self.groups
        if groups < 1 or layers % groups:
            raise InputError(f"groups ({groups}) must divide the stack's {layers} layers.")
        channels = layers // groups
        taps = min(self.kernel_size, hidden)
        self.pooled_dim = self.compute_output_shape(input_shape)[-1]
        limit = (3 / (taps * channels)) ** 0.5  # Xavier's, for each group's own convolution.
        self.kernel = self.add_weight(
            shape=(groups, taps, channels, channels),
            initializer=keras.initializers.RandomUniform(-limit, limit),
            name="cnn_cls_kernel",
        )
        self.bias = self.add_weight(
            shape=(groups, channels), initializer="zeros", name="cnn_cls_bias"
        )

    def call(self, inputs: KerasTensor, training: bool = False) -> KerasTensor:
        return self.call_together([self], inputs, training)[0]

    @staticmethod
    def call_together(
        modules: list["CNNCLS"], inputs: KerasTensor, training: bool
    ) -> list[KerasTensor]:
        """What each of several built modules of one size gives, from one fused convolution."""
        kernels = [ops.cast(module.kernel, inputs.dtype) for module in modules]
        biases = [ops.cast(module.bias, inputs.dtype) for module in modules]
        maps = ops.unstack(convolve_and_pool(inputs, kernels, biases, modules[0].pooled_dim))
        return [m.drop(x, training=training) for m, x in zip(modules, maps, strict=True)]

    def compute_output_shape(self, input_shape: Shape) -> tuple[int | None, int, int]:
        layers, hidden = sizes.stack_shape(input_shape, "CNNCLS")
        length = sizes.convolved_length(hidden, self.kernel_size)
        return input_shape[0], layers, sizes.attention_sizes(length, self.output_dim)[0]

    def get_config(self) -> Config:
        names = ("output_dim", "groups", "kernel_size", "dropout")
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}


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
