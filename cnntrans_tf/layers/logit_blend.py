"""Blending several heads' probabilities."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import KerasTensor, ops

from cnntrans_tf.layers.sizes import Config
from cnntrans_tf.tasks import find_task


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class LogitBlend(keras.layers.Layer):
    """`bias + sum_k kernel[k] * logits(p_k)`, from a list of `[batch, classes]` probabilities.

    The logits undo the activation of the `task`. It starts as their mean.
    """

    def __init__(self, task: str = "single-label", **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.task = find_task(task)

    def build(self, input_shape: Sequence[tuple[int, ...]]) -> None:
        count = len(input_shape)
        classes = input_shape[0][-1]
        even = keras.initializers.Constant(1 / count)
        self.kernel = self.add_weight((count, classes), even, trainable=False, name="kernel")
        self.bias = self.add_weight((classes,), "zeros", trainable=False, name="bias")

    def call(self, inputs: Sequence[KerasTensor]) -> KerasTensor:
        logits = self.task.logits(ops.stack(list(inputs), axis=1), ops)
        return ops.sum(logits * self.kernel, axis=1) + self.bias

    def compute_output_shape(self, input_shape: Sequence[tuple[int, ...]]) -> tuple[int, ...]:
        return input_shape[0]

    def get_config(self) -> Config:
        return {**super().get_config(), "task": self.task.name}
