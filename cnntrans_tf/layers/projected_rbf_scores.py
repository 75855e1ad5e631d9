"""Scores from an RBF kernel whose landmarks are kept in a few dimensions."""

from typing import Any

import keras
from keras import KerasTensor, ops

from cnntrans_tf.layers.rbf_scores import LIMIT
from cnntrans_tf.layers.sizes import Config, Shape


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class ProjectedRBFScores(keras.layers.Layer):
    """`RBFScores`, exact within a `basis` of `rank` directions and linear in all the others.

    For a row x, flattened and multiplied by `scales`, and its projection p, it gives
    `bias + exp(-|x|^2) (linear x + sum_j coefficients[j] exp(2 p . landmarks[j] - norms[j]))`.
    """

    def __init__(self, units: int, count: int = 1, rank: int = 1, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.units = units
        self.count = count
        self.rank = rank

    def build(self, input_shape: tuple[int, ...]) -> None:
        def add(name: str, *shape: int) -> keras.Variable:
            return self.add_weight(shape=shape, initializer="zeros", trainable=False, name=name)

        _, blocks, hidden = input_shape
        self.scales = add("scales", blocks, 1)
        self.basis = add("basis", self.rank, blocks * hidden)
        self.linear = add("linear", self.units, blocks * hidden)
        self.landmarks = add("landmarks", self.count, self.rank)
        self.norms = add("norms", self.count)  # The landmarks' squares, before projection.
        self.coefficients = add("coefficients", self.count, self.units)
        self.bias = add("bias", self.units)

    def call(self, inputs: KerasTensor) -> KerasTensor:
        x = ops.maximum(ops.minimum(inputs, LIMIT), -LIMIT) * self.scales
        x = ops.reshape(x, [-1, self.basis.shape[1]])
        own = ops.sum(ops.square(x), axis=1, keepdims=True)
        projected = ops.einsum("bd,rd->br", x, self.basis)
        kernel = ops.exp(2 * ops.einsum("br,nr->bn", projected, self.landmarks) - own - self.norms)
        linear = ops.exp(-own) * ops.einsum("bd,ud->bu", x, self.linear)
        return ops.matmul(kernel, self.coefficients) + linear + self.bias

    def compute_output_shape(self, input_shape: Shape) -> tuple[int | None, int]:
        return input_shape[0], self.units

    def get_config(self) -> Config:
        return {**super().get_config(), "units": self.units, "count": self.count, "rank": self.rank}
