"""The loss, and the scores that early stopping and the search watch.

All take class numbers, or a 0/1 matrix where a row may have several labels.
"""

from typing import Any

import keras
import tensorflow as tf

_SHARPNESS = [2 ** (power / 2) for power in range(-6, 19)]


def _is_matrix(labels: tf.Tensor) -> bool:
    return len(labels.shape) == 2 and labels.shape[1] not in (None, 1)


def _one_hot(labels: tf.Tensor, probabilities: tf.Tensor) -> tf.Tensor:
    if _is_matrix(labels):
        return tf.cast(labels, tf.float32)
    return tf.one_hot(tf.cast(tf.reshape(labels, [-1]), tf.int32), probabilities.shape[-1])


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class SmoothedCrossentropy(keras.losses.Loss):
    """Cross-entropy with `smoothing` of the target spread evenly over all classes."""

    def __init__(self, smoothing: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.smoothing = smoothing

    def call(self, y_true: tf.Tensor, y_pred: tf.Tensor) -> tf.Tensor:
        if _is_matrix(y_true):
            return keras.losses.binary_crossentropy(y_true, y_pred, label_smoothing=self.smoothing)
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


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class CalibratedBrier(keras.metrics.Metric):
    """The Brier score at the best of many temperatures.

    A run that has just begun is too unsure of itself, and a tuned backbone is too sure. This score
    forgives both, as calibration will, and so tells what the model can distinguish.
    """

    def __init__(self, name: str = "calibrated_brier", **kwargs: Any) -> None:
        super().__init__(name=name, **kwargs)
        self._direction = "down"
        self.totals = self.add_variable((len(_SHARPNESS),), "zeros", name="totals")
        self.count = self.add_variable((), "zeros", name="count")

    def update_state(self, y_true: tf.Tensor, y_pred: tf.Tensor, sample_weight: Any = None) -> None:
        logs = tf.math.log(tf.maximum(y_pred, 1e-37))
        factors = tf.reshape(_SHARPNESS, [-1, 1, 1])
        if _is_matrix(y_true):
            scaled = tf.sigmoid(factors * (logs - tf.math.log(tf.maximum(1 - y_pred, 1e-7))))
        else:
            scaled = tf.nn.softmax(factors * logs)
        errors = tf.square(scaled - _one_hot(y_true, y_pred))
        weights = tf.ones_like(y_pred[:, 0]) if sample_weight is None else sample_weight
        self.totals.assign_add(tf.reduce_sum(errors * weights[:, None], axis=[1, 2]))
        self.count.assign_add(tf.reduce_sum(weights))

    def result(self) -> tf.Tensor:
        return tf.reduce_min(self.totals.value) / tf.maximum(self.count.value, 1)
