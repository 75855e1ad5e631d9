"""A Transformer encoder block over a row's tokens."""

from typing import Any

import keras
from keras import KerasTensor

from cnntrans_tf.errors import InputError
from cnntrans_tf.layers.encoder_layer import EPSILON
from cnntrans_tf.layers.sizes import Config, Shape


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class TokenEncoderBlock(keras.layers.Layer):
    """Self-attention and a feed-forward as wide as the input, on `[batch, tokens, width]`.

        Y = LayerNorm(X + MultiHead(X, X, X))
        output = LayerNorm(Y + relu(Y W1 + b1) W2 + b2)

    No token attends to a masked one.

    Args:
        num_heads: It must divide the width.
        dropout: On the attention's and the feed-forward's output.
    """

    def __init__(self, num_heads: int = 4, dropout: float = 0.2, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.num_heads = num_heads
        self.dropout = dropout
        self.supports_masking = True
        self.drop = keras.layers.Dropout(dropout, dtype=self.dtype_policy)
        self.attention_norm, self.output_norm = (
            keras.layers.LayerNormalization(epsilon=EPSILON, dtype=self.dtype_policy)
            for _ in range(2)
        )

    def build(self, input_shape: tuple[int, ...]) -> None:
        width = input_shape[-1]
        policy = self.dtype_policy
        if self.num_heads < 1 or width % self.num_heads:
            raise InputError(f"num_heads ({self.num_heads}) must divide the width ({width}).")
        self.attention = keras.layers.MultiHeadAttention(
            self.num_heads, width // self.num_heads, dtype=policy
        )
        self.attention.build(input_shape, input_shape)
        self.expand = keras.layers.Dense(width, "relu", dtype=policy)
        self.contract = keras.layers.Dense(width, dtype=policy)
        for layer in (self.attention_norm, self.expand, self.contract, self.output_norm):
            layer.build(input_shape)

    def call(
        self, inputs: KerasTensor, mask: KerasTensor | None = None, training: bool = False
    ) -> KerasTensor:
        attended = self.attention(inputs, inputs, value_mask=mask, training=training)
        x = self.attention_norm(inputs + self.drop(attended, training=training))
        return self.output_norm(x + self.drop(self.contract(self.expand(x)), training=training))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def get_config(self) -> Config:
        return {**super().get_config(), "num_heads": self.num_heads, "dropout": self.dropout}
