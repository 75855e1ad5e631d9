"""The loss, and the scores that early stopping and the search watch.

Each takes `multi_label`, which picks the task. Models that release 0.1 compiled do not state it.
"""

from typing import Any

import keras
import numpy as np
from keras import KerasTensor, ops

from cnntrans_tf.tasks.decision import find_task
from cnntrans_tf.tasks.task import Task

_SHARPNESS = np.float32(2 ** (np.arange(-6, 19) / 2)).reshape(-1, 1, 1)
_CONTRAST_TEMPERATURE = 0.1


def _task(multi_label: bool | None, targets: KerasTensor) -> Task:
    if multi_label is None:
        multi_label = len(targets.shape) == 2 and targets.shape[1] not in (None, 1)
    return find_task(multi_label)


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class SmoothedCrossentropy(keras.losses.Loss):
    """The task's cross-entropy, with `smoothing` of the target spread evenly over all classes."""

    def __init__(
        self, smoothing: float = 0.0, multi_label: bool | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.smoothing = smoothing
        self.multi_label = multi_label

    def call(self, y_true: KerasTensor, y_pred: KerasTensor) -> KerasTensor:
        task = _task(self.multi_label, y_true)
        targets = task.dense(y_true, y_pred.shape[-1], ops)
        return keras.losses.get(task.loss)(targets, y_pred, label_smoothing=self.smoothing)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "smoothing": self.smoothing,
            "multi_label": self.multi_label,
        }


def supervised_contrastive(
    weight: float, multi_label: bool, y_true: KerasTensor, embeddings: KerasTensor
) -> KerasTensor:
    """Khosla and others' loss, which draws together the rows of a batch that share a label."""
    if multi_label:
        labels = ops.cast(y_true, "float32")
        alike = ops.matmul(labels, ops.transpose(labels)) > 0
    else:
        alike = ops.equal(ops.reshape(y_true, [-1, 1]), ops.reshape(y_true, [1, -1]))
    itself = ops.eye(ops.shape(embeddings)[0])
    partners = ops.cast(alike, "float32") * (1 - itself)
    units = ops.normalize(embeddings)
    logs = ops.log_softmax(
        ops.matmul(units, ops.transpose(units)) / _CONTRAST_TEMPERATURE - 1e4 * itself
    )
    losses = -ops.sum(logs * partners, axis=1) / ops.maximum(ops.sum(partners, axis=1), 1)
    return weight * ops.mean(losses)


@keras.saving.register_keras_serializable(package="cnntrans_tf")
def brier(y_true: KerasTensor, y_pred: KerasTensor, multi_label: bool | None = None) -> KerasTensor:
    """The squared distance from the probabilities to the one-hot label.

    Unlike accuracy it has no ties on a few rows, and unlike cross-entropy it is not ruled by a
    few confident mistakes.
    """
    targets = _task(multi_label, y_true).dense(y_true, y_pred.shape[-1], ops)
    return ops.sum(ops.square(y_pred - targets), axis=-1)


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class CalibratedBrier(keras.metrics.Metric):
    """The Brier score at the best of many temperatures.

    A run that has just begun is too unsure of itself, and a tuned backbone is too sure. This score
    forgives both, as calibration will, and so tells what the model can distinguish.
    """

    def __init__(
        self, name: str = "calibrated_brier", multi_label: bool | None = None, **kwargs: Any
    ) -> None:
        super().__init__(name=name, **kwargs)
        self.multi_label = multi_label
        self._direction = "down"
        self.totals = self.add_variable((len(_SHARPNESS),), "zeros", name="totals")
        self.count = self.add_variable((), "zeros", name="count")

    def update_state(
        self, y_true: KerasTensor, y_pred: KerasTensor, sample_weight: KerasTensor | None = None
    ) -> None:
        task = _task(self.multi_label, y_true)
        scaled = keras.activations.get(task.activation)(task.logits(y_pred, ops) * _SHARPNESS)
        weights = ops.ones_like(y_pred[:, 0]) if sample_weight is None else sample_weight
        self.totals.assign_add(ops.sum(brier(y_true, scaled, task.multi_label) * weights, axis=1))
        self.count.assign_add(ops.sum(weights))

    def result(self) -> KerasTensor:
        return ops.min(self.totals) / ops.maximum(self.count, 1)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "multi_label": self.multi_label}
