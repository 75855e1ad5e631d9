"""The loss, and the score that early stopping watches. Both take class numbers."""

from typing import Any

import keras
import tensorflow as tf


def _one_hot(labels: tf.Tensor, probabilities: tf.Tensor) -> tf.Tensor:
    return tf.one_hot(tf.cast(tf.reshape(labels, [-1]), tf.int32), probabilities.shape[-1])


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class SmoothedCrossentropy(keras.losses.Loss):
    """Cross-entropy with `smoothing` of the target spread evenly over all classes."""

    def __init__(self, smoothing: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.smoothing = smoothing

    def call(self, y_true: tf.Tensor, y_pred: tf.Tensor) -> tf.Tensor:
        return keras.losses.categorical_crossentropy(
            _one_hot(y_true, y_pred), y_pred, label_smoothing=self.smoothing
        )

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "smoothing": self.smoothing}


@keras.saving.register_keras_serializable(package="cnntrans_tf")
def brier(y_true: tf.Tensor, y_pred: tf.Tensor) -> tf.Tensor:
    """The squared distance from the probabilities to the one-hot label.

    Unlike accuracy it has no ties on a few rows, and unlike cross-entropy it is not ruled by a
    few confident mistakes.
    """
    return tf.reduce_sum(tf.square(y_pred - _one_hot(y_true, y_pred)), axis=-1)
