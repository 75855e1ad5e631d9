"""The callbacks behind a recipe."""

import math
import time

import keras
import tensorflow as tf
from tqdm import tqdm

from cnntrans_tf.errors import DivergenceError, InputError
from cnntrans_tf.runtime.progress import progress_bar
from cnntrans_tf.storage.paths import PathLike, is_remote, local_path

Logs = dict[str, float] | None


def tensorboard(folder: PathLike) -> keras.callbacks.TensorBoard:
    """TensorFlow writes the logs, so they may go to any address that it can reach."""
    address = str(folder if is_remote(folder) else local_path(folder))
    try:
        tf.io.gfile.makedirs(address)
    except tf.errors.OpError as error:
        raise InputError(f"Cannot write {address}: {error.message}") from None
    return keras.callbacks.TensorBoard(address, write_graph=False)


class StepCounter(keras.callbacks.Callback):
    """Shows progress, ends the run after exactly `total` steps, and refuses a diverged one."""

    def __init__(self, total: int, steps_per_epoch: int, steps_per_call: int = 1) -> None:
        super().__init__()
        self.total = total
        self.steps_per_epoch = steps_per_epoch
        self.steps_per_call = steps_per_call
        self.steps = 0

    def showing(self, progress: bool) -> tqdm:
        """Opens the bar. Train within it."""
        self.bar = progress_bar("Training", self.total, "step", progress)
        return self.bar

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        self.steps = epoch * self.steps_per_epoch  # A run may go on from an earlier one.

    def on_train_batch_end(self, batch: int, logs: Logs = None) -> None:
        self.steps += self.steps_per_call
        self.bar.update(self.steps - self.bar.n)
        if self.steps >= self.total:
            self.model.stop_training = True

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        logs = logs or {}
        if not math.isfinite(logs["loss"]):
            raise DivergenceError(
                f"Training diverged by step {self.steps}. Lower the learning rate."
            )
        if "val_accuracy" in logs:
            self.bar.set_postfix(validation=f"{logs['val_accuracy']:.3f}", refresh=False)


class Deadline(keras.callbacks.Callback):
    """Ends the run at the first step that is `seconds` from now. That epoch is still validated."""

    def __init__(self, seconds: float) -> None:
        super().__init__()
        self.time = time.monotonic() + seconds
        self.reached = False

    def on_train_batch_end(self, batch: int, logs: Logs = None) -> None:
        if time.monotonic() >= self.time:
            self.reached = self.model.stop_training = True


class WeightAverage(keras.callbacks.Callback):
    """Keeps a moving average of the weights, over about the last `horizon` calls.

    The average stands in for the weights from the start of validation to the next epoch, so that
    early stopping and checkpoints see what was scored. It also stands at the end. Keras's own
    average lives in one optimiser, and so misses a second parameter group.
    """

    def __init__(self, horizon: float) -> None:
        super().__init__()
        self.horizon = max(1.0, horizon)

    def on_train_begin(self, logs: Logs = None) -> None:
        self.calls = 0
        self._weights = [weight.value for weight in self.model.trainable_weights]
        self.average = [tf.identity(weight) for weight in self._weights]
        self.live: list[tf.Tensor] | None = None

    def on_train_batch_end(self, batch: int, logs: Logs = None) -> None:
        self.calls += 1
        # Early on the average is short, so that it forgets the random start.
        rate = max(1 / self.horizon, 2 / (self.calls + 1))
        self.average = [
            mean + rate * (weight - mean)
            for mean, weight in zip(self.average, self._weights, strict=True)
        ]

    def on_test_begin(self, logs: Logs = None) -> None:
        if self.live is None:
            self.live = [tf.identity(weight) for weight in self._weights]
            self._assign(self.average)

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        if self.live is not None:
            self._assign(self.live)
            self.live = None

    def on_train_end(self, logs: Logs = None) -> None:
        self._assign(self.average)

    def _assign(self, values: list[tf.Tensor]) -> None:
        for weight, value in zip(self._weights, values, strict=True):
            weight.assign(value)
