"""Scores from an RBF kernel on landmarks, which are whole or projected."""

from typing import Any

import keras
import numpy as np
from keras import KerasTensor, ops

from cnntrans_tf.layers.sizes import Config, Shape

# Inputs are standardised. Landmarks are whole multiples of 1 / STEPS, and so fit a byte each.
STEPS = 24
LIMIT = 127 / STEPS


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


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class RBFScores(keras.layers.Layer):
    """`bias + sum_j coefficients[j] * exp(-sum_b weights[b] * mean((x[b] - landmarks[j, b])^2))`

    It takes `[batch, blocks, hidden]`, clipped to the landmarks' range, and gives `[batch, units]`.
    Its weights are solved, not trained. Landmarks are saved as int8, and held as float32 for speed.
    """

    def __init__(self, units: int, count: int = 1, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.units = units
        self.count = count

    def build(self, input_shape: tuple[int, ...]) -> None:
        def add(name: str, *shape: int) -> keras.Variable:
            return self.add_weight(shape=shape, initializer="zeros", trainable=False, name=name)

        _, blocks, hidden = input_shape
        self.landmarks = add("landmarks", self.count, blocks * hidden)
        self.block_weights = add("block_weights", blocks)
        self.norms = add("norms", self.count)  # The landmarks' weighted squares.
        self.coefficients = add("coefficients", self.count, self.units)
        self.bias = add("bias", self.units)

    def call(self, inputs: KerasTensor) -> KerasTensor:
        _, blocks, hidden = inputs.shape
        x = ops.maximum(ops.minimum(inputs, LIMIT), -LIMIT)
        weighted = x * ops.expand_dims(self.block_weights / hidden, 1)
        own = ops.sum(weighted * x, axis=[1, 2])[:, None]
        flat = ops.reshape(weighted, [-1, blocks * hidden])
        products = ops.einsum("bd,nd->bn", flat, self.landmarks)  # It copies no landmark.
        kernel = ops.exp(2 * products - own - self.norms)
        return ops.matmul(kernel, self.coefficients) + self.bias

    def save_own_variables(self, store: dict[str, np.ndarray]) -> None:
        for weight in self.weights:
            value = weight.numpy()
            store[weight.name] = quantized(value) if weight is self.landmarks else value

    def load_own_variables(self, store: dict[str, np.ndarray]) -> None:
        for weight in self.weights:
            value = np.asarray(store[weight.name], np.float32)
            weight.assign(np.divide(value, STEPS, out=value) if weight is self.landmarks else value)

    def compute_output_shape(self, input_shape: Shape) -> tuple[int | None, int]:
        return input_shape[0], self.units

    def get_config(self) -> Config:
        return {**super().get_config(), "units": self.units, "count": self.count}


def quantized(values: np.ndarray) -> np.ndarray:
    """Standardised values as int8, in units of 1 / STEPS."""
    scaled = values * np.float32(STEPS)
    return np.rint(scaled.clip(-127, 127, out=scaled), out=scaled).astype(np.int8)
