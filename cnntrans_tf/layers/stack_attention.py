"""Multi-head attention over the layers of a stack."""

from typing import Any

import keras
from keras import KerasTensor, ops

from cnntrans_tf.layers.sizes import Shape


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
