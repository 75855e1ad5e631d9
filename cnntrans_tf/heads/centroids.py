"""The nearest class centre."""

from typing import Any

import keras

from cnntrans_tf.heads.spec_model import Spec, SpecModel, checked_spec, feature_input
from cnntrans_tf.layers import LastLayer


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class Centroids(SpecModel):
    """The cosine of the last layer's token mean with a centre for each class.

    It is solved, not trained: `training.train_head` returns one with its centres set.
    """

    def __init__(self, spec: Spec, **kwargs: Any) -> None:
        spec = checked_spec(spec)
        mean = feature_input(spec, "mean")
        unit = keras.layers.UnitNormalization(dtype="float32")(LastLayer(dtype="float32")(mean))
        scores = keras.layers.Dense(
            spec.num_classes, trainable=False, dtype="float32", name="scores"
        )
        super().__init__(spec, {"mean": mean}, scores(unit), {}, **kwargs)
