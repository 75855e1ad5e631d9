"""All that a training run needs in order to go on: its variables and its callbacks' state."""

import json
import math
import time
from typing import Any

import keras
import msgspec
import numpy as np

from cnntrans_tf.errors import option
from cnntrans_tf.runtime.placement import Placement
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.storage.atomic import atomic_file, to_json
from cnntrans_tf.storage.paths import AnyPath
from cnntrans_tf.training.callbacks import Logs
from cnntrans_tf.training.gradient.fitting import GradientRun

SECONDS = 20.0  # At least this much work lies between two backups.
MAX_SHARE = 0.05  # Of the time, for writing them.


class SavedState(msgspec.Struct):
    """`values` are the variables', and then each callback attribute's."""

    values: list[Any]
    epoch: int = 0
    history: dict[str, list[float]] = {}


class RunState:
    """Keras's own backup keeps no state of early stopping or averaging."""

    def __init__(self, run: GradientRun) -> None:
        self.variables = [*run.head.variables, *run.head.optimizer.variables]
        watched = [
            (run.averaging, ["calls", "average", "live"]),
            (run.stopping, ["wait", "best", "best_epoch", "best_weights"]),
        ]
        self.fields = [(owner, name) for owner, names in watched if owner for name in names]

    def write(
        self, path: AnyPath, epoch: int = 0, history: dict[str, list[float]] | None = None
    ) -> None:
        arrays: dict[str, np.ndarray] = {}
        values = []
        held = [[v.numpy() for v in self.variables], *(getattr(*field) for field in self.fields)]
        for number, value in enumerate(held):
            if isinstance(value, list):
                arrays |= {f"{number}_{n}": np.asarray(item) for n, item in enumerate(value)}
            values.append({"arrays": len(value)} if isinstance(value, list) else value)
        state = to_json(SavedState(values, epoch, history or {}))
        with atomic_file(path) as draft, draft.open("wb") as stream:
            np.savez(stream, allow_pickle=False, state=state, **arrays)

    def restore(self, saved: SavedState) -> None:
        """Call it once the callbacks have begun, since that resets them."""
        values, *others = saved.values
        for variable, value in zip(self.variables, values, strict=True):
            variable.assign(value)
        for (owner, name), value in zip(self.fields, others, strict=True):
            setattr(owner, name, value)


def read_state(path: AnyPath) -> SavedState:
    with path.open("rb") as stream, np.load(stream, allow_pickle=False) as file:
        saved = SavedState(**json.loads(str(file["state"])))
        for number, value in enumerate(saved.values):
            if isinstance(value, dict):
                places = range(value["arrays"])
                saved.values[number] = [file[f"{number}_{place}"] for place in places]
    return saved


class Backup(keras.callbacks.Callback):
    """Saves a run as it goes, so that a killed one goes on. It goes last among the callbacks.

    Args:
        path: The file, named after all that decides the run.
        placement: Of several workers, only the chief writes.
        saved: What an earlier run left there, from `Backup.read`.
    """

    def __init__(
        self, path: AnyPath, run: RunState, placement: Placement, saved: SavedState | None
    ) -> None:
        super().__init__()
        self.path = path
        self.run = run
        self.is_chief = placement.is_chief
        self.history = saved.history if saved else {}
        self._saved = saved
        self._due = time.monotonic() + SECONDS if self.is_chief else math.inf

    @staticmethod
    def read(path: AnyPath, placement: Placement) -> SavedState | None:
        """The state to go on from, if every worker has it."""
        saved = None
        try:
            saved = read_state(path) if path.exists() else None
        except Exception:  # Damaged bytes make zipfile and NumPy raise errors of many types.
            log.warning("The backup %s is damaged, so training starts again.", path)
        if len(set(placement.gather(saved.epoch if saved else 0))) > 1:
            log.warning(
                "Training starts again: to resume it, the workers need one shared "
                f"{option('cache')}."
            )
            return None
        return saved

    def on_train_begin(self, logs: Logs = None) -> None:
        if self._saved:
            log.info("Resuming an interrupted training after its epoch %d.", self._saved.epoch)
            self.run.restore(self._saved)
            self._saved = None

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        for name, value in (logs or {}).items():
            self.history.setdefault(name, []).append(float(value))
        started = time.monotonic()
        if started < self._due or self.model.stop_training or epoch + 1 >= self.params["epochs"]:
            return
        try:
            self.run.write(self.path, epoch + 1, self.history)
        except OSError as error:
            log.warning("Training goes on without a backup. %s", error)
            self._due = math.inf
        else:
            now = time.monotonic()
            self._due = now + max(SECONDS, (now - started) / MAX_SHARE)

    def on_train_end(self, logs: Logs = None) -> None:
        if self.is_chief:
            self.path.unlink(missing_ok=True)
