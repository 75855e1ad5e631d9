"""A small table of token vectors."""

from typing import Any

import keras
from keras import KerasTensor, ops

from cnntrans_tf.layers.sizes import Shape


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class TokenTable(keras.layers.Layer):
    """From `ids` `[batch, tokens, 2]` to `[batch, tokens, width]`.

    `places` gives each id of the vocabulary its row among the `vectors`, which are in float16.
    """

    def __init__(self, vocabulary_size: int, rows: int, width: int, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.vocabulary_size = vocabulary_size
        self.rows = rows
        self.width = width

    def build(self, input_shape: Shape) -> None:
        fixed = {"trainable": False, "autocast": False}
        self.places = self.add_weight((self.vocabulary_size,), "zeros", "int32", **fixed)
        self.vectors = self.add_weight((self.rows, self.width), "zeros", "float16", **fixed)

    def call(self, inputs: KerasTensor) -> KerasTensor:
        rows = ops.take(self.places, ops.maximum(inputs[..., 0], 0), 0)
        return ops.cast(ops.take(self.vectors, rows, 0), "float32")

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:2], self.width)

    def get_config(self) -> dict[str, Any]:
        sizes = {"vocabulary_size": self.vocabulary_size, "rows": self.rows, "width": self.width}
        return {**super().get_config(), **sizes}
