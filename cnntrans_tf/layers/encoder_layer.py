"""What the paper's two encoder layers share."""

from typing import Any

import keras
from keras import KerasTensor

from cnntrans_tf.errors import check_choice
from cnntrans_tf.layers import sizes
from cnntrans_tf.layers.sizes import Config
from cnntrans_tf.layers.stack_attention import StackAttention

EPSILON = 1e-6
INITIALIZATIONS = ("xavier", "identity")


class EncoderLayer(keras.layers.Layer):
    """Attention over the stack, an output projection, then a post-norm feed-forward block.

    Its children are made in `build`, because their default sizes come from the stack's shape.
    """

    def __init__(
        self,
        model_dim: int | None = None,
        num_heads: int | None = None,
        feed_forward_dim: int | None = None,
        dropout: float = 0.0,
        initialization: str = "xavier",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_choice("initialization", initialization, INITIALIZATIONS)
        self.model_dim = model_dim
        self.num_heads = num_heads
        self.feed_forward_dim = feed_forward_dim
        self.dropout = dropout
        self.initialization = initialization
        self.drop = keras.layers.Dropout(dropout, dtype=self.dtype_policy, name="drop")

    def _build_attention(self, layers: int, hidden: int, kernel_size: int) -> int:
        """Returns `d_m`."""
        length = sizes.convolved_length(hidden, kernel_size)
        width, heads = sizes.attention_sizes(length, self.model_dim, self.num_heads)
        self.attention = StackAttention(
            layers, width, heads, dtype=self.dtype_policy, name="attention"
        )
        self.attention.build()
        return width

    def _build_linear_maps(self, hidden: int, width: int) -> None:
        self.maps = [self._dense(name, hidden, width) for name in ("query", "key", "value")]

    def _build_output(self, input_dim: int, output_dim: int, residual: bool) -> None:
        # A residual branch that ends in zeros starts by adding nothing.
        start = "zeros" if self.initialization == "identity" else "glorot_uniform"
        wide = output_dim if self.feed_forward_dim is None else self.feed_forward_dim
        first = start if residual else "glorot_uniform"
        self.projection = self._dense("projection", input_dim, output_dim, kernel_initializer=first)
        self.attention_norm = self._norm("attention_norm", output_dim)
        self.expand = self._dense("expand", output_dim, wide, use_bias=True, activation="relu")
        self.contract = self._dense(
            "contract", wide, output_dim, use_bias=True, kernel_initializer=start
        )
        self.output_norm = self._norm("output_norm", output_dim)

    def _feed_forward(self, x: KerasTensor, training: bool) -> KerasTensor:
        x = self.attention_norm(x)
        return self.output_norm(x + self.drop(self.contract(self.expand(x)), training=training))

    def _dense(
        self, name: str, input_dim: int, units: int, use_bias: bool = False, **kwargs: Any
    ) -> keras.layers.Dense:
        layer = keras.layers.Dense(
            units, use_bias=use_bias, dtype=self.dtype_policy, name=name, **kwargs
        )
        layer.build((None, input_dim))
        return layer

    def _norm(self, name: str, width: int) -> keras.layers.LayerNormalization:
        layer = keras.layers.LayerNormalization(epsilon=EPSILON, dtype=self.dtype_policy, name=name)
        layer.build((None, width))
        return layer

    def get_config(self) -> Config:
        names = ("model_dim", "num_heads", "feed_forward_dim", "dropout", "initialization")
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}
