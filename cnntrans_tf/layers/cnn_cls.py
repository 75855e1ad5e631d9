"""The CNN[CLS] module."""

from typing import Any

import keras
from keras import KerasTensor, ops

from cnntrans_tf.errors import InputError
from cnntrans_tf.layers import sizes
from cnntrans_tf.layers.sizes import Config, Shape
from cnntrans_tf.layers.stack_convolution import convolve_and_pool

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
