"""Saving a training run as it goes, so that a killed one goes on from its last epoch."""

import time
from typing import Any

import keras

from cnntrans_tf.runtime.placement import Placement
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.storage.paths import AnyPath
from cnntrans_tf.training.callbacks import Logs
from cnntrans_tf.training.gradient.run_state import RunState, read_state

SECONDS = 20.0  # At least this much work lies between two saves.
MAX_SHARE = 0.05  # Of the time, for saving.


class Backup(keras.callbacks.Callback):
    """Goes last among the callbacks.

    Args:
        path: The file, named after all that decides the run.
        placement: Of several workers, only the chief writes, and all must be able to read.
    """

    def __init__(self, path: AnyPath, run: RunState, placement: Placement) -> None:
        super().__init__()
        self.path = path
        self.run = run
        self.is_chief = placement.is_chief
        self._due = time.monotonic() + SECONDS if self.is_chief else float("inf")
        self._state = self._read()
        if len(set(placement.gather(self._state["epoch"] if self._state else 0))) > 1:
            log.warning("Training starts again: to resume it, the workers need one shared --cache.")
            self._state = None
        self.epoch: int = self._state["epoch"] if self._state else 0
        self.history: dict[str, list[float]] = self._state["history"] if self._state else {}

    def on_train_begin(self, logs: Logs = None) -> None:
        if self._state:
            log.info("Resuming an interrupted training after its epoch %d.", self.epoch)
            self.run.restore(self._state)
            self._state = None

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        for name, value in (logs or {}).items():
            self.history.setdefault(name, []).append(float(value))
        started = time.monotonic()
        if started < self._due or self.model.stop_training or epoch + 1 >= self.params["epochs"]:
            return
        try:
            self.run.write(self.path, epoch=epoch + 1, history=self.history)
        except OSError as error:
            log.warning("Training goes on without a backup. %s", error)
            self._due = float("inf")
        else:
            now = time.monotonic()
            self._due = now + max(SECONDS, (now - started) / MAX_SHARE)

    def on_train_end(self, logs: Logs = None) -> None:
        if self.is_chief:
            self.path.unlink(missing_ok=True)

    def _read(self) -> dict[str, Any] | None:
        if not self.path.exists():
            return None
        try:
            return read_state(self.path)
        except Exception:  # Damaged bytes make zipfile and NumPy raise errors of many types.
            log.warning("The backup %s is damaged, so training starts again.", self.path)
            return None
