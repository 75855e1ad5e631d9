"""The n-gram layer of the model formats 1 and 2. It is only ever loaded."""

from typing import Any

import keras
import numpy as np
from keras import KerasTensor, ops

from cnntrans_tf.layers.hashed_ngram_scores import bag_scores, ngram_keys
from cnntrans_tf.layers.sizes import Config, Shape

_NONE = 2**62  # Above every key.


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class NGramScores(keras.layers.Layer):
    """As `HashedNGramScores`, but `keys` lists the n-grams in order, and ends with a stop."""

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
