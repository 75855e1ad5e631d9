"""Linear scores of a bag of token n-grams."""

from typing import Any

import keras
import numpy as np
from keras import KerasTensor, ops

from cnntrans_tf.layers.sizes import Shape

_NONE = 2**62  # Above every key.
_BASE = 2**24  # Above twice the size of any vocabulary.


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class NGramScores(keras.layers.Layer):
    """`bias + bag @ kernel`, from `ids` `[batch, tokens, 2]` to `[batch, units]`.

    The bag has each known token and pair of neighbours once, weighted by its `idf` and scaled to
    a length of one. `keys` lists them in order, and ends with a stop that matches none.
    """

    def __init__(self, units: int, count: int = 0, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.units = units
        self.count = count

    def build(self, input_shape: Shape) -> None:
        fixed = {"initializer": "zeros", "trainable": False}
        self.keys = self.add_weight(shape=(self.count + 1,), dtype="int64", name="keys", **fixed)
        self.keys.assign(np.full(self.count + 1, _NONE))
        self.idf = self.add_weight(shape=(self.count + 1,), name="idf", **fixed)
        self.kernel = self.add_weight(shape=(self.count + 1, self.units), name="kernel", **fixed)
        self.bias = self.add_weight(shape=(self.units,), name="bias", **fixed)

    def call(self, inputs: KerasTensor) -> KerasTensor:
        keys = ngram_keys(inputs)
        places = ops.reshape(ops.searchsorted(self.keys, ops.reshape(keys, [-1])), ops.shape(keys))
        places = ops.where(ops.take(self.keys, places, 0) == keys, places, self.count)
        # Sorting brings repeats together. The stop's idf is zero, so it counts for nothing.
        places, _ = ops.top_k(places, ops.shape(places)[1])
        before = ops.concatenate([places[:, :1] + 1, places[:, :-1]], axis=1)
        bag = ops.where(places == before, 0.0, ops.take(self.idf, places, 0))
        bag *= ops.rsqrt(ops.sum(ops.square(bag), axis=1, keepdims=True) + 1e-12)
        return ops.matmul(bag[:, None], ops.take(self.kernel, places, 0))[:, 0] + self.bias

    def compute_output_shape(self, input_shape: Shape) -> tuple[int | None, int]:
        return input_shape[0], self.units

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "units": self.units, "count": self.count}


def ngram_keys(ids: KerasTensor) -> KerasTensor:
    """A number for each token and each pair of neighbours, which is negative in the padding.

    A token in the second text of a pair has another number than in the first.
    """
    ids = ops.cast(ids, "int64")
    tokens = 2 * ids[..., 0] + ids[..., 1] + 1
    pairs = ops.where(tokens[:, 1:] > 0, tokens[:, :-1] * _BASE + tokens[:, 1:], tokens[:, 1:])
    return ops.concatenate([tokens, pairs], axis=1)
