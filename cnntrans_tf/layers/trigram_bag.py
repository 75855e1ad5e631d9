"""One vector for a text, from its tokens and from each three in a row."""

from typing import Any

import keras
from keras import KerasTensor, ops

from cnntrans_tf.layers.sizes import Config, Shape


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class TrigramBag(keras.layers.Layer):
    """From `ids` `[batch, tokens, 2]` to `[batch, 2 * width]`.

    `places` gives each id of the vocabulary its row of the `table`, and so its vector `x`. The
    output joins `mean_t x_t` and `relu(max_t (x_(t-1) A + x_t B + x_(t+1) C) + bias)`, where the
    `kernel` is `[A, B, C]`. The tokens wrap around, so [CLS] follows [SEP].
    """

    def __init__(self, vocabulary_size: int, rows: int, width: int, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.vocabulary_size = vocabulary_size
        self.rows = rows
        self.width = width

    def build(self, input_shape: Shape) -> None:
        fixed = {"trainable": False, "autocast": False}
        self.kernel = self.add_weight((self.width, 3 * self.width), "glorot_uniform", name="kernel")
        self.bias = self.add_weight((self.width,), "zeros", name="bias")
        self.places = self.add_weight((self.vocabulary_size,), "zeros", "int32", **fixed)
        self.table = self.add_weight((self.rows, self.width), "zeros", "float16", **fixed)

    def call(self, inputs: KerasTensor) -> KerasTensor:
        is_real = inputs[..., 0] >= 0
        texts, _ = ops.nonzero(is_real)
        return self.pool(inputs[..., 0][is_real], texts, ops.sum(is_real, axis=1))

    def pool(self, ids: KerasTensor, texts: KerasTensor, lengths: KerasTensor) -> KerasTensor:
        """The same for `ids` that are packed end to end, each with the number of its text."""
        # Most tokens of a batch are repeats, so each is multiplied only once.
        distinct, own = ops.unique(ids, sorted=False, return_inverse=True)
        x = self.vectors(ops.take(self.places, distinct, 0))
        parts = ops.reshape(ops.matmul(x, self.kernel), (-1, self.width))
        # Every text starts and ends alike, so wrapping the batch around wraps each text around.
        before = ops.concatenate([own[-1:], own[:-1]])
        after = ops.concatenate([own[1:], own[:1]])
        found = ops.take(parts, 3 * before, 0) + ops.take(parts, 3 * own + 1, 0)
        found = ops.segment_max(found + ops.take(parts, 3 * after + 2, 0), texts, sorted=True)
        total = ops.segment_sum(ops.take(x, own, 0), texts, sorted=True)
        mean = total / ops.cast(lengths[:, None], "float32")
        return ops.concatenate([mean, ops.relu(found + self.bias)], axis=1)

    def pool_padded(self, inputs: KerasTensor) -> KerasTensor:
        """The same as `call`, with no ops on segments, which ONNX lacks."""
        ids = inputs[..., 0]
        is_real = ids >= 0
        lengths = ops.sum(is_real, axis=1, keepdims=True)
        first = ids[:, :1]
        is_last = ops.equal(ops.cumsum(ops.ones_like(ids), axis=1), lengths)
        last = ops.max(ops.where(is_last, ids, 0), axis=1, keepdims=True)
        wrapped = ops.concatenate([last, ops.where(is_real, ids, first), first], axis=1)
        x = self.vectors(ops.take(self.places, wrapped, 0))
        before, own, after = ops.split(ops.matmul(x, self.kernel), 3, axis=2)
        found = before[:, :-2] + own[:, 1:-1] + after[:, 2:]
        found = ops.max(ops.where(is_real[..., None], found, -1e30), axis=1)
        total = ops.sum(ops.where(is_real[..., None], x[:, 1:-1], 0.0), axis=1)
        mean = total / ops.cast(lengths, "float32")
        return ops.concatenate([mean, ops.relu(found + self.bias)], axis=1)

    def vectors(self, rows: KerasTensor) -> KerasTensor:
        return ops.cast(ops.take(self.table, rows, 0), "float32")

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape[0], 2 * self.width

    def get_config(self) -> Config:
        sizes = {"vocabulary_size": self.vocabulary_size, "rows": self.rows, "width": self.width}
        return {**super().get_config(), **sizes}
