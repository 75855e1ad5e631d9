"""All that a training run needs in order to go on: its variables and its callbacks' state."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np

from cnntrans_tf.storage.atomic import atomic_file, to_json
from cnntrans_tf.storage.paths import AnyPath
from cnntrans_tf.training.callbacks import Logs

# Callbacks, each with the names of its attributes that hold numbers, or lists of arrays.
Watched = Sequence[tuple[keras.callbacks.Callback, Sequence[str]]]


class RunState:
    """Keras's own backup keeps no state of early stopping or averaging."""

    def __init__(self, model: keras.Model, watched: Watched) -> None:
        self.variables = [*model.variables, *model.optimizer.variables]
        self.fields = [(owner, name) for owner, names in watched for name in names]

    def write(self, path: AnyPath, **notes: object) -> None:
        arrays: dict[str, np.ndarray] = {}
        values = []
        held = [[v.numpy() for v in self.variables], *(getattr(*field) for field in self.fields)]
        for number, value in enumerate(held):
            if isinstance(value, list):
                arrays |= {f"{number}_{n}": np.asarray(item) for n, item in enumerate(value)}
            values.append({"arrays": len(value)} if isinstance(value, list) else value)
        state = to_json({**notes, "values": values})
        with atomic_file(path) as draft, draft.open("wb") as stream:
            np.savez(stream, allow_pickle=False, state=state, **arrays)

    def restore(self, saved: dict[str, Any]) -> None:
        """From `read_state`. Call it once the callbacks have begun, since that resets them."""
        values, *others = saved["values"]
        for variable, value in zip(self.variables, values, strict=True):
            variable.assign(value)
        for (owner, name), value in zip(self.fields, others, strict=True):
            setattr(owner, name, value)


def read_state(path: AnyPath) -> dict[str, Any]:
    """The `values` that `RunState.write` saved, and its notes."""
    with path.open("rb") as stream, np.load(stream, allow_pickle=False) as file:
        saved: dict[str, Any] = json.loads(str(file["state"]))
        for number, value in enumerate(saved["values"]):
            if isinstance(value, dict):
                places = range(value["arrays"])
                saved["values"][number] = [file[f"{number}_{place}"] for place in places]
    return saved


class StateFiles(NamedTuple):
    """Where one part of a run finds the part before it, and where it leaves its own end."""

    before: Path | None = None
    after: Path | None = None


class Handover(keras.callbacks.Callback):
    """Goes last among the callbacks. It saves before early stopping puts the best weights back."""

    def __init__(self, state: RunState, files: StateFiles) -> None:
        super().__init__()
        self.state = state
        self.files = files

    def on_train_begin(self, logs: Logs = None) -> None:
        if self.files.before:
            self.state.restore(read_state(self.files.before))

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        if self.files.after and (self.model.stop_training or epoch + 1 >= self.params["epochs"]):
            self.state.write(self.files.after)
