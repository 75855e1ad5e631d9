"""The nearest class centre."""

from typing import Any

import keras

from cnntrans_tf.heads.spec_model import Spec, SpecModel, checked_spec, feature_input
from cnntrans_tf.layers import LastLayer


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class Centroids(SpecModel):
    """The cosine of the last layer's `pooling` with a centre for each class.

    It is solved, not trained: `training.train_head` returns one with its centres set.
    """

    def __init__(self, spec: Spec, pooling: str = "mean", **kwargs: Any) -> None:
        spec = checked_spec(spec)
        stack = feature_input(spec, pooling)
        unit = keras.layers.UnitNormalization(dtype="float32")(LastLayer(dtype="float32")(stack))
        scores = keras.layers.Dense(
            spec.num_classes, trainable=False, dtype="float32", name="scores"
        )
        super().__init__(spec, {pooling: stack}, scores(unit), {"pooling": pooling}, **kwargs)
