"""Linear scores of a bag of token n-grams."""

from typing import Any

import keras
import tensorflow as tf

_NONE = 2**62  # Above every key.
_BASE = 2**24  # Above twice the size of any vocabulary.


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class NGramScores(keras.layers.Layer):
    """`bias + bag @ kernel`, from `ids` `[batch, tokens, 2]` to `[batch, units]`.

    The bag has each known token and pair of neighbours once, weighted by its `rarity` and scaled to
    a length of one. `keys` lists them in order, and ends with a stop that matches none.
    """

    def __init__(self, units: int, count: int = 0, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.units = units
        self.count = count

    def build(self, input_shape: tuple[int | None, ...]) -> None:
        fixed = {"initializer": "zeros", "trainable": False}
        self.keys = self.add_weight(shape=(self.count + 1,), dtype="int64", name="keys", **fixed)
        self.keys.assign(tf.fill([self.count + 1], tf.constant(_NONE, tf.int64)))
        self.rarity = self.add_weight(shape=(self.count + 1,), name="rarity", **fixed)
        self.kernel = self.add_weight(shape=(self.count + 1, self.units), name="kernel", **fixed)
        self.bias = self.add_weight(shape=(self.units,), name="bias", **fixed)

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        keys = ngram_keys(inputs)
        known = tf.convert_to_tensor(self.keys.value)
        places = tf.reshape(tf.searchsorted(known, tf.reshape(keys, [-1])), tf.shape(keys))
        places = tf.where(tf.equal(tf.gather(known, places), keys), places, self.count)
        # Sorting brings repeats together. The stop's rarity is zero, so it counts for nothing.
        places = tf.math.top_k(places, tf.shape(places)[1]).values
        repeats = tf.concat(
            [tf.zeros_like(places[:, :1], tf.bool), tf.equal(places[:, 1:], places[:, :-1])], axis=1
        )
        bag = tf.where(repeats, 0.0, tf.gather(self.rarity.value, places))
        bag *= tf.math.rsqrt(tf.reduce_sum(tf.square(bag), axis=1, keepdims=True) + 1e-12)
        return tf.matmul(bag[:, None], tf.gather(self.kernel.value, places))[:, 0] + self.bias.value

    def compute_output_shape(self, input_shape: tuple[int | None, ...]) -> tuple[int | None, int]:
        return input_shape[0], self.units

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "units": self.units, "count": self.count}


def ngram_keys(ids: tf.Tensor) -> tf.Tensor:
    """A number for each token and each pair of neighbours, which is negative in the padding.

    A token in the second text of a pair has another number than in the first.
    """
    ids = tf.cast(ids, tf.int64)
    tokens = 2 * ids[..., 0] + ids[..., 1] + 1
    pairs = tf.where(tokens[:, 1:] > 0, tokens[:, :-1] * _BASE + tokens[:, 1:], tokens[:, 1:])
    return tf.concat([tokens, pairs], axis=1)
