"""The mean vector of a text's tokens, and of its pairs of tokens."""

from typing import Any

import keras
from keras import KerasTensor, ops

from cnntrans_tf.layers.sizes import Shape

_MULTIPLIER = 1_000_003


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class TokenBag(keras.layers.Layer):
    """From `ids` `[batch, tokens, 2]` to `[batch, token width + pair width]`.

    `places` gives each id of the vocabulary its row among the token vectors. Pairs of neighbours
    are hashed into the rows of theirs.

    Args:
        token_shape: The rows and width of the token vectors, and `pair_shape` of the pairs'.
        storage: The type that both are kept in. Training needs float32.
    """

    def __init__(
        self,
        vocabulary_size: int,
        token_shape: tuple[int, int],
        pair_shape: tuple[int, int],
        storage: str = "float16",
        **kwargs: Any,
    ) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.vocabulary_size = vocabulary_size
        self.token_shape = tuple(token_shape)
        self.pair_shape = tuple(pair_shape)
        self.storage = storage

    def build(self, input_shape: Shape) -> None:
        shape = (self.vocabulary_size,)
        self.places = self.add_weight(shape, "zeros", "int32", trainable=False, name="places")
        self.tokens = self.add_weight(
            self.token_shape, "zeros", self.storage, autocast=False, name="tokens"
        )
        self.pairs = self.add_weight(
            self.pair_shape, "zeros", self.storage, autocast=False, name="pairs"
        )

    def call(self, inputs: KerasTensor) -> KerasTensor:
        is_real = ops.cast(inputs[..., 0] >= 0, "float32")
        ids = ops.cast(ops.maximum(inputs[..., 0], 0), "int64")
        buckets = (ids[:, :-1] * _MULTIPLIER + ids[:, 1:]) % self.pair_shape[0]
        tokens = _mean(self.tokens, ops.take(self.places, ids, 0), is_real)
        return ops.concatenate([tokens, _mean(self.pairs, buckets, is_real[:, 1:])], axis=1)

    def compute_output_shape(self, input_shape: Shape) -> tuple[int | None, int]:
        return input_shape[0], self.token_shape[1] + self.pair_shape[1]

    def get_config(self) -> dict[str, Any]:
        names = ("vocabulary_size", "token_shape", "pair_shape", "storage")
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}


def _mean(table: keras.Variable, rows: KerasTensor, is_real: KerasTensor) -> KerasTensor:
    shares = is_real / ops.maximum(ops.sum(is_real, axis=1, keepdims=True), 1)
    return ops.matmul(shares[:, None], ops.cast(ops.take(table, rows, 0), "float32"))[:, 0]
