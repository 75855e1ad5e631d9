"""The model that a server answers with, and moving to a newer version of it."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from cnntrans_tf.export.interface import Interface
from cnntrans_tf.export.versions import newest_version
from cnntrans_tf.model.folder import StoredModel, read_model_or_export
from cnntrans_tf.model.trained_model import TrainedModel
from cnntrans_tf.runtime.progress import log

_WARM_UP = "A sentence to warm the model up."


class Version(NamedTuple):
    """A model folder is version 1."""

    number: int
    model: TrainedModel
    interface: Interface


class CurrentModel:
    """A request keeps the `version` that it started with, so a change drops none.

    Args:
        path: A model folder, an ONNX export, or a folder of those whose newest is served.
        load: Opens what was read from there.
        top_k: How many of the likeliest classes to list, if more than an export asks for.
    """

    def __init__(self, path: Path, load: Callable[[StoredModel], TrainedModel], top_k: int) -> None:
        self.path = path
        self._load = load
        self._top_k = top_k
        self._seen = self._state()
        self.version = self._open()

    def refresh(self) -> None:
        """Follows the folder, also back to an older version. One that is broken is passed over."""
        try:
            state = self._state()
            if state == self._seen:
                return
            self._seen = state
            self.version = self._open()
        except Exception as error:  # Whatever it is, the next version may be fine.
            log.warning("Still serving version %d. %s", self.version.number, error)
        else:
            log.info("Now serving version %d.", self.version.number)

    def _state(self) -> list[tuple[Path, int, int]]:
        """It changes as a version is replaced, or while one is still being copied in."""
        files = sorted(filter(Path.is_file, newest_version(self.path).glob("*")))
        return [(file, file.stat().st_size, file.stat().st_mtime_ns) for file in files]

    def _open(self) -> Version:
        stored = read_model_or_export(self.path)
        model = self._load(stored)
        model.predict(model.example(_WARM_UP))
        top_k = max(self._top_k, stored.export.top_k if stored.export else 1)
        interface = model.interface(top_k)
        is_numbered = stored.export and stored.path.name.isdecimal()
        return Version(int(stored.path.name) if is_numbered else 1, model, interface)
