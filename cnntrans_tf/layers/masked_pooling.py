"""Pooling a row's tokens into one vector."""

import math
from typing import Any

import keras
from keras import KerasTensor, ops

from cnntrans_tf.backbone.feature_names import POOLINGS
from cnntrans_tf.errors import check_choice
from cnntrans_tf.layers.sizes import Config, Shape


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class MaskedPooling(keras.layers.Layer):
    """`[batch, tokens, width]` to `[batch, width]`, over the tokens that the mask keeps.

    Args:
        pooling: `mean`, `max`, or `cls` for the first token.
    """

    def __init__(self, pooling: str = "mean", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        check_choice("pooling", pooling, POOLINGS)
        self.pooling = pooling

    def call(self, inputs: KerasTensor, mask: KerasTensor | None = None) -> KerasTensor:
        if self.pooling == "cls":
            return inputs[:, 0]
        kept = (ops.ones_like(inputs[..., 0], "bool") if mask is None else mask)[..., None]
        if self.pooling == "max":
            largest = ops.max(ops.where(kept, inputs, ops.cast(-math.inf, inputs.dtype)), axis=1)
            return ops.where(ops.any(kept, axis=1), largest, ops.zeros_like(largest))
        # In float32, since a sum over 512 tokens can pass float16's range.
        total = ops.sum(ops.where(kept, ops.cast(inputs, "float32"), 0.0), axis=1)
        count = ops.sum(ops.cast(kept, "float32"), axis=1)
        return ops.cast(total / ops.maximum(count, 1), inputs.dtype)

    def compute_mask(self, inputs: KerasTensor, mask: KerasTensor | None = None) -> None:
        return None

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape[0], input_shape[2]

    def get_config(self) -> Config:
        return {**super().get_config(), "pooling": self.pooling}
