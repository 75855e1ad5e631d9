"""Comparing the two texts of a pair."""

import keras
import tensorflow as tf


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class PairContrast(keras.layers.Layer):
    """`[a, b]` to `[|a - b|, a * b]`, where a and b are the halves of `[batch, blocks, hidden]`."""

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        half = inputs.shape[1] // 2
        first, second = inputs[:, :half], inputs[:, half:]
        return tf.concat([tf.abs(first - second), first * second], axis=1)

    def compute_output_shape(self, input_shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return input_shape
