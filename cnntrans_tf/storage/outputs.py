"""The files that a user asks for by name, and what one of them may replace."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from cnntrans_tf.errors import InputError, option
from cnntrans_tf.storage.atomic import atomic_file
from cnntrans_tf.storage.disk_cache import DiskCache
from cnntrans_tf.storage.hashing import file_digest
from cnntrans_tf.storage.paths import PathLike, check_writable

# By a file that marks a stored model, backbone, search or set of records: its other parts.
_PARTS = {
    "head.keras": ("model.json", "student-tokenizer.json"),
    "saved_model.pb": ("assets/*", "assets.extra/*"),
    "model*.safetensors": ("*config*.json", "model*.json", "*token*.json", "vocab.*", "merges.txt"),
    "search.json": ("search.json", "trials/*"),
    "part-00000.tfrecord": ("dataset.json",),
}


@dataclasses.dataclass(frozen=True)
class OutputFile:
    """Making one checks it, so that a refusal comes before the work.

    It never replaces one of the `inputs`, or a part of a model. Without `overwrite`, it replaces
    only what an earlier run wrote, and nobody has changed since.
    """

    path: Path
    inputs: Sequence[PathLike] = ()
    overwrite: bool = False

    def __post_init__(self) -> None:
        check_writable(self.path)
        if self.path.exists() and not self.path.is_file():
            raise InputError(f"Cannot write {self.path}: it is no plain file. Give a file's name.")
        if source := next(filter(self._belongs_to, self.inputs), None):
            raise InputError(
                f"Cannot write {self.path}: that would replace the input {source}. Choose another "
                "name."
            )
        if folder := _stored_folder(self.path.resolve()):
            raise InputError(
                f"Cannot write {self.path}: it is a part of the model or data in {folder}. Choose "
                "another name."
            )
        self._check_replaceable()

    @contextlib.contextmanager
    def writing(self) -> Iterator[Path]:
        """Yields a name to write to. It becomes the file if the block succeeds."""
        with atomic_file(self.path) as draft:
            yield draft
            self._check_replaceable()  # It may have been edited during the work.
            checksum = file_digest(draft)
        self._note.write(checksum)

    @property
    def _note(self) -> DiskCache:
        return DiskCache("outputs", str(self.path.resolve()))

    def _check_replaceable(self) -> None:
        if self.overwrite or not self.path.exists() or not self.path.stat().st_size:
            return
        if self._note.read() != file_digest(self.path):
            raise InputError(
                f"{self.path} exists, and is not as cnntrans wrote it: it may hold your work. "
                f"Choose another name, or replace it with {option('overwrite')}."
            )

    def _belongs_to(self, source: PathLike) -> bool:
        """Whether it is that file under any name, or a file within that folder."""
        name = os.path.expanduser("/dev/stdin" if source == "-" else source)
        if not (os.path.exists(name) and self.path.exists()):
            return False
        own = self.path.resolve()
        return any(place.samefile(name) for place in [own, *own.parents])


def _stored_folder(path: Path) -> Path | None:
    """The folder of a model or the like, of which `path` is a part or has a part's name."""
    for folder in path.parents[:2]:
        name = path.relative_to(folder)
        for mark, parts in _PARTS.items():
            is_part = any(Path("/", name).match(f"/{part}") for part in parts)
            if is_part and any(folder.glob(mark)):
                return folder
    return None
