"""The loss, and the scores that early stopping and the search watch. Each takes a task's name."""

from typing import Any, Self

import keras
import numpy as np
from keras import KerasTensor, ops

from cnntrans_tf import migrations
from cnntrans_tf.layers.sizes import Config
from cnntrans_tf.tasks import find_task

_CONTRAST_TEMPERATURE = 0.1
# The scales of the logits that a calibrated score tries.
SCALES = np.float32(2 ** (np.arange(-6, 19) / 2)).reshape(-1, 1, 1)


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class SmoothedCrossentropy(keras.losses.Loss):
    """The task's cross-entropy, with `smoothing` of the target spread evenly over all classes."""

    def __init__(self, smoothing: float = 0.0, task: str = "single-label", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.smoothing = smoothing
        self.task = find_task(task)

    def call(self, y_true: KerasTensor, y_pred: KerasTensor) -> KerasTensor:
        targets = self.task.softened(self.task.dense(y_true, y_pred.shape[-1], ops), ops)
        options = {"label_smoothing": self.smoothing} if self.task.has_classes else {}
        return keras.losses.get(self.task.loss)(targets, y_pred, **options)

    def get_config(self) -> Config:
        return {**super().get_config(), "smoothing": self.smoothing, "task": self.task.name}

    @classmethod
    def from_config(cls, config: Config) -> Self:
        return cls(**migrations.with_task_name(config))


def supervised_contrastive(weight: float, labels: KerasTensor, vectors: KerasTensor) -> KerasTensor:
    """Khosla and others' loss, which draws together the rows of a batch that share a label.

    `labels` are zeros and ones, `[batch, classes]`.
    """
    alike = ops.matmul(labels, ops.transpose(labels)) > 0
    itself = ops.eye(ops.shape(vectors)[0])
    partners = ops.cast(alike, "float32") * (1 - itself)
    units = ops.normalize(vectors)
    cosines = ops.matmul(units, ops.transpose(units))
    logs = ops.log_softmax(cosines / _CONTRAST_TEMPERATURE - 1e4 * itself)
    losses = -ops.sum(logs * partners, axis=1) / ops.maximum(ops.sum(partners, axis=1), 1)
    return weight * ops.mean(losses)


@keras.saving.register_keras_serializable(package="cnntrans_tf")
def brier(
    y_true: KerasTensor, y_pred: KerasTensor, task: str = "single-label", **stored: Any
) -> KerasTensor:
    """The task's `selection_loss`. Keras passes on the keywords that a saved head has `stored`."""
    own = find_task(migrations.with_task_name({"task": task, **stored})["task"])
    return own.selection_loss(y_pred, own.dense(y_true, y_pred.shape[-1], ops), ops)


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class CalibratedBrier(keras.metrics.Metric):
    """The Brier score at the best of many temperatures.

    A run that has just begun is too unsure of itself, and a tuned backbone is too sure. This score
    forgives both, as calibration will, and so tells what the model can distinguish.
    """

    def __init__(
        self, name: str = "calibrated_brier", task: str = "single-label", **kwargs: Any
    ) -> None:
        super().__init__(name=name, **kwargs)
        self.task = find_task(task)
        self._direction = "down"
        self.totals = self.add_variable((len(SCALES),), "zeros", name="totals")
        self.count = self.add_variable((), "zeros", name="count")

    def update_state(
        self, y_true: KerasTensor, y_pred: KerasTensor, sample_weight: KerasTensor | None = None
    ) -> None:
        activation = keras.activations.get(self.task.activation)
        scaled = activation(self.task.logits(y_pred, ops) * SCALES)
        weights = ops.ones_like(y_pred[:, 0]) if sample_weight is None else sample_weight
        self.totals.assign_add(ops.sum(brier(y_true, scaled, self.task.name) * weights, axis=1))
        self.count.assign_add(ops.sum(weights))

    def result(self) -> KerasTensor:
        return ops.min(self.totals) / ops.maximum(self.count, 1)

    def get_config(self) -> Config:
        return {**super().get_config(), "task": self.task.name}

    @classmethod
    def from_config(cls, config: Config) -> Self:
        return cls(**migrations.with_task_name(config))
