"""Picking some layers of a stack."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import KerasTensor, ops

from cnntrans_tf.layers.sizes import Config, Shape, chosen_layers, stack_shape


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class LayerSubset(keras.layers.Layer):
    """`[batch, layers, hidden]` to `[batch, chosen layers, hidden]`.

    Args:
        layers: Their numbers, counted from 1, or a name in `sizes.SUBSETS`.
    """

    def __init__(self, layers: str | Sequence[int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.layers = layers if isinstance(layers, str) else tuple(layers)

    def call(self, inputs: KerasTensor) -> KerasTensor:
        numbers = chosen_layers(self.layers, inputs.shape[1])
        return ops.take(inputs, [number - 1 for number in numbers], axis=1)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        count, hidden = stack_shape(input_shape, "LayerSubset")
        return input_shape[0], len(chosen_layers(self.layers, count)), hidden

    def get_config(self) -> Config:
        return {**super().get_config(), "layers": self.layers}


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class LastLayer(keras.layers.Layer):
    """The last layer's vector: `[batch, layers, hidden]` to `[batch, hidden]`."""

    def call(self, inputs: KerasTensor) -> KerasTensor:
        return inputs[:, -1]

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape[0], input_shape[2]
