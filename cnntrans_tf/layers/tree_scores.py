"""The summed leaves of small decision trees."""

from typing import Any

import keras
import numpy as np
from keras import KerasTensor, ops

from cnntrans_tf.layers.sizes import Config, Shape

DEPTH = 3
LEAVES = 2**DEPTH


def _paths() -> np.ndarray:
    """`[nodes, leaves]`: 1 where a leaf lies to a node's right, and -1 to its left."""
    paths = np.zeros((LEAVES - 1, LEAVES), np.float32)
    for leaf in range(LEAVES):
        node = LEAVES - 1 + leaf
        while node:
            paths[(node - 1) // 2, leaf] = -1 if node % 2 else 1
            node = (node - 1) // 2
    return paths


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class TreeScores(keras.layers.Layer):
    """From zeros and ones `[batch, 1, width]` to `[batch, units]`, through whole trees of depth 3.

    A tree's node n asks for the input at `splits[n]`. A no goes on to the node 2n + 1, and a yes to
    2n + 2. Its weights are solved, not trained.
    """

    def __init__(self, units: int, trees: int = 1, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.units = units
        self.trees = trees
        fixed = {"initializer": "zeros", "trainable": False}
        self.splits = self.add_weight(
            (trees * (LEAVES - 1),), dtype="int32", name="splits", **fixed
        )
        self.leaves = self.add_weight((trees * LEAVES, units), name="leaves", **fixed)
        self.bias = self.add_weight((units,), name="bias", **fixed)
        self.built = True

    def call(self, inputs: KerasTensor) -> KerasTensor:
        answers = ops.reshape(ops.take(inputs[:, 0], self.splits, axis=1), [-1, LEAVES - 1])
        # The leaf that is reached agrees with every answer on its path.
        reached = ops.relu(ops.matmul(2 * answers - 1, _paths()) - (DEPTH - 1))
        return ops.matmul(ops.reshape(reached, [-1, self.trees * LEAVES]), self.leaves) + self.bias

    def compute_output_shape(self, input_shape: Shape) -> tuple[int | None, int]:
        return input_shape[0], self.units

    def get_config(self) -> Config:
        return {**super().get_config(), "units": self.units, "trees": self.trees}
