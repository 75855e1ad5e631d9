"""Writing files and folders so that a reader sees the old one or the new one, never a part."""

import contextlib
import errno
import json
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import filelock

from cnntrans_tf.errors import DiskFullError
from cnntrans_tf.storage.paths import AnyPath

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextlib.contextmanager
def scratch(folder: AnyPath) -> Iterator[Path]:
    """An unused hidden name in `folder`, or a local one if that is remote.

    What is still under it at the end is removed, and so is what killed processes left
    there. A draft's owner holds a lock on it while it lives.
    """
    if not isinstance(folder, Path):
        folder = Path(tempfile.gettempdir())
    path = folder / f".tmp-{uuid.uuid4().hex}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        _sweep(folder)
        with filelock.FileLock(path.with_suffix(".lock")):
            try:
                yield path
            finally:
                _remove_draft(path)
    except Exception as error:
        # TensorFlow, HDF5 and Arrow each wrap the system's message in an error of their own.
        cause = next((code for code in _NO_ROOM if os.strerror(code) in str(error)), None)
        if cause is None or isinstance(error, DiskFullError):
            raise
        raise DiskFullError(
            f"Cannot write in {folder}: {os.strerror(cause)}. What was there is intact. "
            "Make room or choose another place, and run it again."
        ) from error


def _sweep(folder: Path) -> None:
    for name in folder.glob(f".tmp-{'[0-9a-f]' * 32}.lock"):
        with contextlib.suppress(OSError), filelock.FileLock(name, blocking=False):
            _remove_draft(name.with_suffix(""))


def _remove_draft(draft: Path) -> None:
    if draft.is_dir():
        shutil.rmtree(draft, ignore_errors=True)
    else:
        draft.unlink(missing_ok=True)
    draft.with_suffix(".lock").unlink(missing_ok=True)


def publish(draft: Path, path: AnyPath) -> None:
    """Flushes a finished file or folder to the disk, then renames it to `path`."""
    if not isinstance(path, Path):  # An object store shows an upload only when it is whole.
        path.fs.put_file(str(draft), path.path)
        return
    for file in [draft, *draft.rglob("*")]:
        if file.is_file():
            with file.open("rb") as stream:
                os.fsync(stream.fileno())
    os.replace(draft, path)


@contextlib.contextmanager
def atomic_file(path: AnyPath) -> Iterator[Path]:
    """Yields a name to write to. It becomes `path` if the block succeeds."""
    path = path.resolve() if isinstance(path, Path) else path
    with scratch(path.parent) as draft:
        yield draft
        publish(draft, path)


@contextlib.contextmanager
def atomic_folder(path: Path, ours: Sequence[str]) -> Iterator[Path]:
    """Yields an empty folder, which replaces `path` if the block succeeds.

    Whatever the old folder holds beside the patterns in `ours` is the user's, and stays.
    """
    path = path.resolve()
    recover_folder(path)
    with scratch(path.parent) as draft:
        draft.mkdir()
        yield draft
        for entry in path.iterdir() if path.exists() else []:
            if any(entry.match(pattern) for pattern in ours):
                continue
            if entry.is_dir() and not entry.is_symlink():
                shutil.copytree(entry, draft / entry.name, symlinks=True)
            else:
                shutil.copy2(entry, draft / entry.name, follow_symlinks=False)
        previous = _previous(path)
        shutil.rmtree(previous, ignore_errors=True)
        try:
            if path.exists():
                os.replace(path, previous)
            publish(draft, path)
        finally:
            recover_folder(path)
        shutil.rmtree(previous, ignore_errors=True)


def recover_folder(path: Path) -> None:
    """Puts back a folder whose replacement was killed between its two renames."""
    path = path.resolve()
    if path.name and not path.exists() and _previous(path).is_dir():
        os.replace(_previous(path), path)


def to_json(value: object, **kwargs: Any) -> str:
    """JSON, in which NumPy's values are plain ones and any other object is its `repr`."""

    def plain(item: object) -> object:
        return item.tolist() if hasattr(item, "tolist") else repr(item)

    return json.dumps(value, default=plain, **{"indent": 2, **kwargs})


def write_json(path: AnyPath, value: object) -> None:
    with atomic_file(path) as draft:
        draft.write_text(to_json(value) + "\n", encoding="utf-8")


def _previous(path: Path) -> Path:
    return path.with_name(f".{path.name}.previous")
