"""Several stacks as one, with neighbouring layers averaged."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import KerasTensor, ops

from cnntrans_tf.layers.sizes import Config


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class StackBlocks(keras.layers.Layer):
    """A list of stacks `[batch, layers, hidden]` to `[batch, blocks, hidden]`.

    Each `merge` adjacent layers of a stack, counted from the top, give one block: their mean.
    """

    def __init__(self, merge: int = 1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.merge = merge

    def call(self, inputs: Sequence[KerasTensor]) -> KerasTensor:
        if self.merge == 1:
            return ops.concatenate(list(inputs), axis=1)
        means = [
            ops.mean(stack[:, max(0, end - self.merge) : end], axis=1)
            for stack in inputs
            for end in range(stack.shape[1], 0, -self.merge)[::-1]
        ]
        return ops.stack(means, axis=1)

    def compute_output_shape(
        self, input_shape: Sequence[tuple[int, ...]]
    ) -> tuple[int | None, int, int]:
        batch, _, hidden = input_shape[0]
        return batch, sum(-(-shape[1] // self.merge) for shape in input_shape), hidden

    def get_config(self) -> Config:
        return {**super().get_config(), "merge": self.merge}
