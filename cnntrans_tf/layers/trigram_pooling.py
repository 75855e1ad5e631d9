"""One vector for a text, from its tokens and from each three in a row."""

from typing import Any

import keras
from keras import KerasTensor, ops

from cnntrans_tf.layers.sizes import Shape


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class TrigramPooling(keras.layers.Layer):
    """From token vectors `x` `[batch, tokens, width]` and their `ids` to `[batch, 2 * width]`.

    It joins `mean_t x_t` and `max_t relu([x_(t-1), x_t, x_(t+1)] kernel + bias)`. Padding counts in
    neither, and `x` is 0 beyond a text's ends.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})

    def build(self, vectors_shape: tuple[int, ...]) -> None:
        self.width = vectors_shape[-1]
        self.kernel = self.add_weight((3 * self.width, self.width), "glorot_uniform", name="kernel")
        self.bias = self.add_weight((self.width,), "zeros", name="bias")

    def call(self, vectors: KerasTensor, ids: KerasTensor) -> KerasTensor:
        is_real = ops.cast(ids[..., :1] >= 0, "float32")
        x = vectors * is_real
        padded = ops.pad(x, [(0, 0), (1, 1), (0, 0)])
        windows = ops.concatenate([padded[:, :-2], x, padded[:, 2:]], axis=2)
        # One flat product is much faster than a convolution or a batch of products on a CPU.
        found = ops.matmul(ops.reshape(windows, (-1, 3 * self.width)), self.kernel) + self.bias
        found = ops.reshape(ops.relu(found), ops.shape(x)) * is_real
        mean = ops.sum(x, axis=1) / ops.maximum(ops.sum(is_real, axis=1), 1)
        return ops.concatenate([mean, ops.max(found, axis=1)], axis=1)

    def compute_output_shape(self, vectors_shape: Shape) -> Shape:
        return vectors_shape[0], 2 * self.width
