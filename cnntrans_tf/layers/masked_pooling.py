"""Pooling a row's tokens into one vector."""

from typing import Any

import keras
import tensorflow as tf

from cnntrans_tf.errors import unknown_name

POOLINGS = ("cls", "mean", "max")


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class MaskedPooling(keras.layers.Layer):
    """`[batch, tokens, width]` to `[batch, width]`, over the tokens that the mask keeps.

    Args:
        pooling: `mean`, `max`, or `cls` for the first token.
    """

    def __init__(self, pooling: str = "mean", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if pooling not in POOLINGS:
            raise unknown_name("pooling", pooling, POOLINGS)
        self.pooling = pooling

    def call(self, inputs: tf.Tensor, mask: tf.Tensor | None = None) -> tf.Tensor:
        if self.pooling == "cls":
            return inputs[:, 0]
        kept = (tf.ones_like(inputs[..., 0], tf.bool) if mask is None else mask)[..., None]
        if self.pooling == "max":
            largest = tf.reduce_max(tf.where(kept, inputs, inputs.dtype.min), axis=1)
            return tf.where(tf.reduce_any(kept, axis=1), largest, tf.zeros_like(largest))
        # In float32, since a sum over 512 tokens can pass float16's range.
        total = tf.reduce_sum(tf.where(kept, tf.cast(inputs, tf.float32), 0.0), axis=1)
        count = tf.reduce_sum(tf.cast(kept, tf.float32), axis=1)
        return tf.cast(total / tf.maximum(count, 1), inputs.dtype)

    def compute_mask(self, inputs: Any, mask: Any = None) -> None:
        return None

    def compute_output_shape(self, input_shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return input_shape[0], input_shape[2]

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "pooling": self.pooling}
