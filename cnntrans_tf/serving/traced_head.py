"""A head as one graph. Called layer by layer, it would take longer than a small backbone."""

from collections.abc import Mapping

import keras
import numpy as np
import tensorflow as tf

from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.heads.inputs import input_names, probabilities


class TracedHead:
    """From the features in `names`, in the types that the cache keeps, to probabilities."""

    def __init__(self, head: keras.Model, backbone: Backbone) -> None:
        self.names, specs = input_names(head), []
        for name in self.names:
            shape = (None, *backbone.feature(name).shape(backbone.shape[1]))
            specs.append(tf.TensorSpec(shape, tf.int32 if name == "ids" else tf.float16))
        names = self.names
        self._graph = tf.function(
            lambda *values: probabilities(head, dict(zip(names, values, strict=True))),
            autograph=False,
        ).get_concrete_function(*specs)

    def __call__(self, batch: Mapping[str, np.ndarray | tf.Tensor]) -> np.ndarray:
        return self._graph(*(tf.convert_to_tensor(batch[name]) for name in self.names)).numpy()
