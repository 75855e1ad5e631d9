"""A Keras head as one graph. Called layer by layer, it would take longer than a small backbone."""

import math
from collections.abc import Mapping

import keras
import numpy as np
import tensorflow as tf

from cnntrans_tf.heads.inputs import Values, input_names, probabilities
from cnntrans_tf.heads.student import Student


class TracedHead:
    """From the features in `names`, in the types that the cache keeps, to a head's outputs."""

    def __init__(self, head: keras.Model) -> None:
        self.names = input_names(head)
        self.size = sum(math.prod(w.shape) * tf.as_dtype(w.dtype).size for w in head.weights)
        self.specs = [
            tf.TensorSpec(tensor.shape, tf.int32 if name == "ids" else tf.float32, name)
            for name, tensor in zip(self.names, head.inputs, strict=True)
        ]
        names = self.names  # The function must not hold this object, or neither is ever freed.
        self.function = tf.function(
            lambda *values: head_outputs(head, dict(zip(names, values, strict=True))),
            autograph=False,
        )
        self._graph = self.function.get_concrete_function(*self.specs)

    def __call__(self, batch: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        values = (batch[spec.name].astype(spec.dtype.name, copy=False) for spec in self.specs)
        outputs = self._graph(*map(tf.convert_to_tensor, values))
        return {name: value.numpy() for name, value in outputs.items()}


def head_outputs(head: keras.Model, batch: Values) -> dict[str, tf.Tensor]:
    """`probabilities`, and a student's `embedding`, since it has no backbone to give one."""
    if not isinstance(head, Student):
        return {"probabilities": probabilities(head, batch)}
    embedding = head.get_layer("bag").pool_padded(batch["ids"])
    return {"probabilities": head.from_pooled(embedding), "embedding": embedding}
