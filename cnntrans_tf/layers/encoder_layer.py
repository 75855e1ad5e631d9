"""What the paper's two encoder layers share."""

from typing import Any

import keras
from keras import KerasTensor, ops

from cnntrans_tf.errors import check_choice
from cnntrans_tf.layers import sizes
from cnntrans_tf.layers.sizes import Config, Shape

EPSILON = 1e-6
INITIALIZATIONS = ("xavier", "identity")


class StackAttention(keras.layers.Layer):
    """`concat over heads k of softmax(Q Wq_k (K Wk_k)^T / sqrt(d_k)) V Wv_k`, with no positions.

    Q, K, V and the result are flat, `[batch * layers, model_dim]`, so that every projection is one
    matrix product. Each kernel holds its heads' projections side by side.
    """

    def __init__(self, num_layers: int, model_dim: int, num_heads: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.num_layers = num_layers
        self.model_dim = model_dim
        self.num_heads = num_heads

    def build(self, input_shape: Shape | None = None) -> None:
        shape = (self.model_dim, self.model_dim)
        self.kernels = [
            self.add_weight(shape=shape, initializer="glorot_uniform", name=f"{name}_kernel")
            for name in ("query", "key", "value")
        ]

    def call(self, inputs: list[KerasTensor]) -> KerasTensor:
        size = self.model_dim // self.num_heads
        by_head = [-1, self.num_layers, self.num_heads, size]
        query, key, value = (
            ops.transpose(ops.reshape(ops.matmul(x, kernel), by_head), [0, 2, 1, 3])
            for x, kernel in zip(inputs, self.kernels, strict=True)
        )
        scores = ops.matmul(query, ops.swapaxes(key, 2, 3)) * size**-0.5
        # Over one layer the softmax is 1, and Keras's would warn of that.
        weights = ops.softmax(scores) if self.num_layers > 1 else ops.exp(0 * scores)
        context = ops.transpose(ops.matmul(weights, value), [0, 2, 1, 3])
        return ops.reshape(context, [-1, self.model_dim])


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
