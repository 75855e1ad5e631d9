"""Standardising features with the training rows' statistics."""

from collections.abc import Iterable
from typing import Any

import keras
import numpy as np
from keras import KerasTensor, ops
from numpy.typing import ArrayLike

from cnntrans_tf.errors import InputError
from cnntrans_tf.layers.sizes import Config, Shape

# The lowest layers' [CLS] vectors have large entries that hardly vary between texts. Without a
# floor on the spread, the rounding of those entries in bfloat16 would be blown up into a signal.
RELATIVE_FLOOR = 0.02
ABSOLUTE_FLOOR = 1e-3


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class Standardization(keras.layers.Layer):
    """`(x - mean) / sqrt(variance + (0.02 * mean)^2 + 1e-6)` for each entry of a row.

    It changes nothing until `adapt` is called, which `cnntrans_tf.training.fit` does. Unlike
    `keras.layers.Normalization`, it has that floor, and works in float32 under any policy.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "autocast": False})

    def build(self, input_shape: Shape) -> None:
        options = {"shape": input_shape[1:], "trainable": False, "autocast": False}
        self.mean = self.add_weight(initializer="zeros", dtype="float32", name="mean", **options)
        self.scale = self.add_weight(initializer="ones", dtype="float32", name="scale", **options)

    def adapt(self, data: np.ndarray | Iterable[ArrayLike]) -> None:
        """Takes the statistics from an array of rows, or from batches of them."""
        count = 0
        total = np.zeros(())
        squares = np.zeros(())
        for batch in [data] if isinstance(data, np.ndarray) else data:
            values = np.asarray(batch, np.float64)
            count += len(values)
            total = total + values.sum(0)
            squares = squares + np.square(values).sum(0)
        if not count:
            raise InputError("Standardization needs at least one row to adapt to.")
        if not self.built:
            self.build((None, *total.shape))
        mean = total / count
        variance = np.maximum(squares / count - mean**2, 0)
        self.mean.assign(mean)
        self.scale.assign((variance + (RELATIVE_FLOOR * mean) ** 2 + ABSOLUTE_FLOOR**2) ** -0.5)

    def call(self, inputs: KerasTensor) -> KerasTensor:
        scaled = (ops.cast(inputs, "float32") - self.mean) * self.scale
        return ops.cast(scaled, self.compute_dtype)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def get_config(self) -> Config:
        """Unless this is overridden, Keras refuses a layer whose `dtype` is a policy object."""
        return super().get_config()
