"""Picking the top of a stack."""

import keras
from keras import KerasTensor

from cnntrans_tf.layers.sizes import Shape


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class LastLayer(keras.layers.Layer):
    """The last layer's vector: `[batch, layers, hidden]` to `[batch, hidden]`."""

    def call(self, inputs: KerasTensor) -> KerasTensor:
        return inputs[:, -1]

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape[0], input_shape[2]
