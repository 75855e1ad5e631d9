"""Blending several heads' probabilities."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class LogitBlend(keras.layers.Layer):
    """`bias + sum_k kernel[k] * logits(p_k)`, from a list of `[batch, classes]` probabilities.

    The logits are `log p`, or `log(p / (1 - p))` if `multi_label`. It starts as their mean.
    """

    def __init__(self, multi_label: bool = False, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.multi_label = multi_label

    def build(self, input_shape: Sequence[tuple[int, ...]]) -> None:
        count, classes = len(input_shape), input_shape[0][-1]
        even = keras.initializers.Constant(1 / count)
        self.kernel = self.add_weight((count, classes), even, trainable=False, name="kernel")
        self.bias = self.add_weight((classes,), "zeros", trainable=False, name="bias")

    def call(self, inputs: Sequence[tf.Tensor]) -> tf.Tensor:
        stacked = tf.stack(list(inputs), axis=1)
        logits = tf.math.log(tf.maximum(stacked, 1e-30))
        if self.multi_label:
            logits -= tf.math.log(tf.maximum(1 - stacked, 1e-7))
        return tf.reduce_sum(logits * self.kernel.value, axis=1) + self.bias.value

    def compute_output_shape(self, input_shape: Sequence[tuple[int, ...]]) -> tuple[int, ...]:
        return input_shape[0]

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "multi_label": self.multi_label}
