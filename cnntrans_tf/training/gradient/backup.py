"""Saving a training run as it goes, so that a killed one goes on from its last epoch."""

import json
import time
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from cnntrans_tf.runtime.placement import Placement
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.storage.atomic import atomic_file, to_json
from cnntrans_tf.storage.paths import AnyPath
from cnntrans_tf.training.callbacks import Logs

SECONDS = 20.0  # At least this much work lies between two saves.
MAX_SHARE = 0.05  # Of the time, for saving.


class Backup(keras.callbacks.Callback):
    """Goes last among the callbacks. Keras's own keeps no state of early stopping or averaging.

    Args:
        path: The file, named after all that decides the run.
        variables: The model's and the optimiser's.
        watched: Callbacks, each with the names of its attributes that hold numbers, or lists of
            arrays.
        placement: Of several workers, only the chief writes, and all must be able to read.
    """

    def __init__(
        self,
        path: AnyPath,
        variables: Sequence[keras.Variable],
        watched: Sequence[tuple[keras.callbacks.Callback, Sequence[str]]],
        placement: Placement,
    ) -> None:
        super().__init__()
        self.path = path
        self.variables = variables
        self.fields = [(owner, name) for owner, names in watched for name in names]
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
            values, *others = self._state["values"]
            for variable, value in zip(self.variables, values, strict=True):
                variable.assign(value)
            for (owner, name), value in zip(self.fields, others, strict=True):
                setattr(owner, name, value)
            self._state = None

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        for name, value in (logs or {}).items():
            self.history.setdefault(name, []).append(float(value))
        started = time.monotonic()
        if started < self._due or self.model.stop_training or epoch + 1 >= self.params["epochs"]:
            return
        try:
            self._write(epoch + 1)
        except OSError as error:
            log.warning("Training goes on without a backup. %s", error)
            self._due = float("inf")
        else:
            now = time.monotonic()
            self._due = now + max(SECONDS, (now - started) / MAX_SHARE)

    def on_train_end(self, logs: Logs = None) -> None:
        if self.is_chief:
            self.path.unlink(missing_ok=True)

    def _write(self, epoch: int) -> None:
        arrays: dict[str, np.ndarray] = {}
        values = []
        held = [[v.numpy() for v in self.variables], *(getattr(*field) for field in self.fields)]
        for number, value in enumerate(held):
            if isinstance(value, list):
                arrays |= {f"{number}_{n}": np.asarray(item) for n, item in enumerate(value)}
            values.append({"arrays": len(value)} if isinstance(value, list) else value)
        state = to_json({"epoch": epoch, "history": self.history, "values": values})
        with atomic_file(self.path) as draft, draft.open("wb") as stream:
            np.savez(stream, allow_pickle=False, state=state, **arrays)

    def _read(self) -> dict[str, Any] | None:
        if not self.path.exists():
            return None
        try:
            with self.path.open("rb") as stream, np.load(stream, allow_pickle=False) as file:
                state: dict[str, Any] = json.loads(str(file["state"]))
                for number, value in enumerate(state["values"]):
                    if isinstance(value, dict):
                        places = range(value["arrays"])
                        state["values"][number] = [file[f"{number}_{place}"] for place in places]
        except Exception:  # Damaged bytes make zipfile and NumPy raise errors of many types.
            log.warning("The backup %s is damaged, so training starts again.", self.path)
            return None
        return state
