"""Linear scores of a bag of token n-grams."""

from typing import Any

import keras
import numpy as np
from keras import KerasTensor, ops

from cnntrans_tf.layers.sizes import Config, Shape

_BASE = 2**24  # Above twice the size of any vocabulary.
# Each half of a key has a factor. The sum stays within 64 bits.
_FACTORS = (1_597_334_677, 1_181_783_497)
_PRIME = 2**31 - 1

_NONE = 2**62  # Above every key.


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class HashedNGramScores(keras.layers.Layer):
    """`bias + bag @ kernel`, from `ids` `[batch, tokens, 2]` to `[batch, units]`.

    Each token and each pair of neighbours is hashed to one of the `buckets`, and `places` gives
    that its row of the `kernel`. The bag has each row once, weighted by its `idf` and scaled to a
    length of one. Row 0 is for the empty buckets, and its `idf` is 0.
    """

    def __init__(self, units: int, count: int = 0, buckets: int = 1, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.units = units
        self.count = count
        self.buckets = buckets

    def build(self, input_shape: Shape) -> None:
        fixed = {"initializer": "zeros", "trainable": False}
        self.places = self.add_weight(shape=(self.buckets,), dtype="int32", name="places", **fixed)
        self.idf = self.add_weight(shape=(self.count + 1,), name="idf", **fixed)
        self.kernel = self.add_weight(shape=(self.count + 1, self.units), name="kernel", **fixed)
        self.bias = self.add_weight(shape=(self.units,), name="bias", **fixed)

    def call(self, inputs: KerasTensor) -> KerasTensor:
        keys = ngram_keys(inputs)
        places = ops.take(self.places, bucket_of(ops.maximum(keys, 0), self.buckets), 0)
        return bag_scores(ops.where(keys > 0, places, 0), self.idf, self.kernel) + self.bias

    def compute_output_shape(self, input_shape: Shape) -> tuple[int | None, int]:
        return input_shape[0], self.units

    def get_config(self) -> Config:
        sizes = {"units": self.units, "count": self.count, "buckets": self.buckets}
        return {**super().get_config(), **sizes}


def ngram_keys(ids: KerasTensor) -> KerasTensor:
    """A number for each token and each pair of neighbours, which is negative in the padding.

    A token in the second text of a pair has another number than in the first.
    """
    ids = ops.cast(ids, "int64")
    tokens = 2 * ids[..., 0] + ids[..., 1] + 1
    pairs = ops.where(tokens[:, 1:] > 0, tokens[:, :-1] * _BASE + tokens[:, 1:], tokens[:, 1:])
    return ops.concatenate([tokens, pairs], axis=1)


def bucket_of(keys: KerasTensor, buckets: int) -> KerasTensor:
    """For a tensor or an array. Even the largest table has thousands of n-grams to a bucket."""
    first = keys // _BASE
    second = keys % _BASE
    return (first * _FACTORS[0] + second * _FACTORS[1]) % _PRIME % buckets


def bag_scores(places: KerasTensor, idf: KerasTensor, kernel: KerasTensor) -> KerasTensor:
    """`bag @ kernel`, where `places` `[batch, n-grams]` are rows of the kernel and may repeat."""
    places, _ = ops.top_k(places, ops.shape(places)[1])  # Sorting brings repeats together.
    before = ops.concatenate([places[:, :1] + 1, places[:, :-1]], axis=1)
    bag = ops.where(places == before, 0.0, ops.take(idf, places, 0))
    bag *= ops.rsqrt(ops.sum(ops.square(bag), axis=1, keepdims=True) + 1e-12)
    return ops.matmul(bag[:, None], ops.take(kernel, places, 0))[:, 0]


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class NGramScores(keras.layers.Layer):
    """That of the model formats 1 and 2, whose `keys` list the n-grams. It is only ever loaded."""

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
        # A binary search by hand, since ONNX has no op for one.
        places = ops.zeros_like(keys, "int32")
        for power in reversed(range(self.count.bit_length())):
            further = ops.minimum(places + 2**power, self.count)
            places = ops.where(ops.take(self.keys, further, 0) <= keys, further, places)
        places = ops.where(ops.take(self.keys, places, 0) == keys, places, self.count)
        return bag_scores(places, self.idf, self.kernel) + self.bias

    def compute_output_shape(self, input_shape: Shape) -> tuple[int | None, int]:
        return input_shape[0], self.units

    def get_config(self) -> Config:
        return {**super().get_config(), "units": self.units, "count": self.count}
