"""A temperature that depends on how far a row's best class stands out."""

from types import ModuleType
from typing import Any

import keras
from keras import KerasTensor

from cnntrans_tf.layers.sizes import Config, Shape


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class RowTemperature(keras.layers.Layer):
    """`factor * logits * (1 + max(logits) - mean(logits)) ** power`, on `[batch, classes]`.

    A negative `power` sharpens close calls more than clear ones. The order of the classes stays.
    """

    def __init__(self, factor: float, power: float, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.factor = factor
        self.power = power

    def call(self, inputs: KerasTensor) -> KerasTensor:
        return self.factor * inputs * lead(inputs, keras.ops) ** self.power

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def get_config(self) -> Config:
        return {**super().get_config(), "factor": self.factor, "power": self.power}


def lead(logits: KerasTensor, ops: ModuleType) -> KerasTensor:
    """`[batch, 1]`, in `keras.ops` or NumPy."""
    return 1 + ops.max(logits, axis=1, keepdims=True) - ops.mean(logits, axis=1, keepdims=True)
