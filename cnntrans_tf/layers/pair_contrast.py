"""Comparing the two texts of a pair."""

import keras
from keras import KerasTensor, ops

from cnntrans_tf.layers.sizes import Shape


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class PairContrast(keras.layers.Layer):
    """`[a, b]` to `[|a - b|, a * b]`, where a and b are the halves of `[batch, blocks, hidden]`."""

    def call(self, inputs: KerasTensor) -> KerasTensor:
        half = inputs.shape[1] // 2
        first = inputs[:, :half]
        second = inputs[:, half:]
        return ops.concatenate([ops.abs(first - second), first * second], axis=1)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape
