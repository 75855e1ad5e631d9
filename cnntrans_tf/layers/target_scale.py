"""Giving a regressor's output the units of its labels."""

from typing import Any

import keras
import numpy as np
from keras import KerasTensor

from cnntrans_tf.layers.sizes import Shape


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class TargetScale(keras.layers.Layer):
    """`mean + spread * x`, so that the layers below learn a standardised target.

    It changes nothing until `adapt` is called, which `cnntrans_tf.training.fit` does.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.mean = self.add_weight((), "zeros", trainable=False, name="mean")
        self.spread = self.add_weight((), "ones", trainable=False, name="spread")
        self.built = True

    def adapt(self, targets: np.ndarray) -> None:
        self.mean.assign(targets.mean())
        self.spread.assign(targets.std() or 1)

    def call(self, inputs: KerasTensor) -> KerasTensor:
        return inputs * self.spread + self.mean

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape
