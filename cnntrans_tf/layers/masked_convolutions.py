"""Convolutions over tokens that padding cannot reach."""

from typing import Any

import keras
from keras import KerasTensor, ops

from cnntrans_tf.errors import InputError
from cnntrans_tf.layers.sizes import Config, Shape


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class MaskedConvolutions(keras.layers.Layer):
    """`h_i = relu(conv(mask * h_(i-1)))`, on `[batch, tokens, width]`, to a width of `filters`.

    Masking before every layer makes padding look like the zeros beyond a row's end.

    Args:
        num_layers: How many convolutions.
        filters: The channels of each.
        kernel_size: An odd number of tokens.
        skip: Adds the first layer's output to the last's, if they are two layers.
    """

    def __init__(
        self,
        num_layers: int = 1,
        filters: int = 100,
        kernel_size: int = 3,
        skip: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if min(num_layers, filters, kernel_size) < 1 or kernel_size % 2 == 0:
            raise InputError(
                f"The layers ({num_layers}) and filters ({filters}) must be 1 or more, and "
                f"kernel_size ({kernel_size}) must be odd."
            )
        self.num_layers = num_layers
        self.filters = filters
        self.kernel_size = kernel_size
        self.skip = skip
        self.supports_masking = True
        self.convolutions = [
            keras.layers.Conv1D(
                filters, kernel_size, padding="same", activation="relu", dtype=self.dtype_policy
            )
            for _ in range(num_layers)
        ]

    def build(self, input_shape: Shape) -> None:
        for convolution in self.convolutions:
            convolution.build(input_shape)
            input_shape = self.compute_output_shape(input_shape)

    def call(self, inputs: KerasTensor, mask: KerasTensor | None = None) -> KerasTensor:
        x = inputs
        outputs = []
        for convolution in self.convolutions:
            # The product also sheds the mask, which Conv1D would warn that it cannot carry.
            x = convolution(x if mask is None else x * ops.cast(mask, x.dtype)[..., None])
            outputs.append(x)
        return x + outputs[0] if self.skip and self.num_layers > 1 else x

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return *input_shape[:2], self.filters

    def get_config(self) -> Config:
        names = ("num_layers", "filters", "kernel_size", "skip")
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}
