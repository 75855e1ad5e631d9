"""Picking the top of a stack."""

import keras
import tensorflow as tf


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class LastLayer(keras.layers.Layer):
    """The last layer's vector: `[batch, layers, hidden]` to `[batch, hidden]`."""

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return inputs[:, -1]

    def compute_output_shape(self, input_shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return input_shape[0], input_shape[2]
