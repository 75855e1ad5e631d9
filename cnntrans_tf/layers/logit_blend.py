"""Blending several heads' probabilities."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import KerasTensor, ops

from cnntrans_tf.tasks.decision import find_task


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

    def call(self, inputs: Sequence[KerasTensor]) -> KerasTensor:
        logits = find_task(self.multi_label).logits(ops.stack(list(inputs), axis=1), ops)
        return ops.sum(logits * self.kernel, axis=1) + self.bias

    def compute_output_shape(self, input_shape: Sequence[tuple[int, ...]]) -> tuple[int, ...]:
        return input_shape[0]

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "multi_label": self.multi_label}
