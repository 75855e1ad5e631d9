"""Multi-head attention over the layers of a stack."""

from typing import Any

import keras
import tensorflow as tf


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

    def build(self, input_shape: Any = None) -> None:
        shape = (self.model_dim, self.model_dim)
        self.kernels = [
            self.add_weight(shape=shape, initializer="glorot_uniform", name=f"{name}_kernel")
            for name in ("query", "key", "value")
        ]

    def call(self, inputs: list[tf.Tensor]) -> tf.Tensor:
        size = self.model_dim // self.num_heads
        by_head = [-1, self.num_layers, self.num_heads, size]
        query, key, value = (
            tf.transpose(tf.reshape(tf.matmul(x, kernel), by_head), [0, 2, 1, 3])
            for x, kernel in zip(inputs, self.kernels, strict=True)
        )
        weights = tf.nn.softmax(tf.matmul(query, key, transpose_b=True) * size**-0.5)
        context = tf.transpose(tf.matmul(weights, value), [0, 2, 1, 3])
        return tf.reshape(context, [-1, self.model_dim])
