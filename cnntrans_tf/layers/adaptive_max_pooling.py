"""Max pooling to a given length."""

from typing import Any

import keras
import numpy as np
from keras import KerasTensor, ops

from cnntrans_tf.layers.sizes import Config, Shape


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class AdaptiveMaxPooling(keras.layers.Layer):
    """`adaptive_max` over the steps of `[batch, steps, channels]`.

    Keras's own asks oneDNN for a window that is longer than a narrow input, which it refuses.
    """

    def __init__(self, size: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.size = size

    def call(self, inputs: KerasTensor) -> KerasTensor:
        return adaptive_max(inputs, self.size, axis=1)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape[0], self.size, input_shape[2]

    def get_config(self) -> Config:
        return {**super().get_config(), "size": self.size}


def adaptive_max(x: KerasTensor, size: int, axis: int) -> KerasTensor:
    """Output i is the maximum over `[floor(i * length / size), ceil((i + 1) * length / size))`."""
    if size == (length := x.shape[axis]):
        return x
    first = np.arange(size) * length // size
    last = -(-(np.arange(size) + 1) * length // size) - 1
    result = ops.take(x, first, axis)
    for step in range(1, int((last - first).max()) + 1):
        result = ops.maximum(result, ops.take(x, np.minimum(first + step, last), axis))
    return result
