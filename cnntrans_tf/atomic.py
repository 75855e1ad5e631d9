"""Writing files and folders so that a reader sees the old one or the new one, never a part."""

import contextlib
import errno
import fcntl
import json
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from cnntrans_tf.errors import DiskFullError, InputError
from cnntrans_tf.remote import AnyPath, RemotePath

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def check_writable(path: AnyPath) -> None:
    """Refuses a path that could not be created, so that no long work ends in that failure."""
    if isinstance(path, RemotePath):
        return  # Only a write can tell.
    folder = next((parent for parent in path.absolute().parents if parent.exists()), path)
    if not folder.is_dir():
        raise InputError(f"Cannot write {path}: {folder} is a file. Choose another place.")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write {path}: {folder} is read-only. Choose another place.")


def check_replaceable(path: Path, description: str, kind: str, noun: str) -> None:
    """Refuses `path` unless it is new, empty, or has a JSON `description` of the format `kind`."""
    check_writable(path)
    if Path.cwd().is_relative_to(path.resolve()):
        raise InputError(f"Cannot replace {path} while working inside it. Name a new folder.")
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        if json.loads((path / description).read_bytes())["format"] == kind:
            return
    raise InputError(f"{path} exists and is not {noun}. Choose another place, or move it away.")


@contextlib.contextmanager
def scratch(folder: AnyPath) -> Iterator[Path]:
    """An unused hidden name in `folder`, or a local one if that is remote.

    What is still under it at the end is removed, and so is what killed processes left
    there. A draft's owner holds a lock on it while it lives.
    """
    if isinstance(folder, RemotePath):
        folder = Path(tempfile.gettempdir())
    path = folder / f".tmp-{uuid.uuid4().hex}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        _sweep(folder)
        with path.with_suffix(".lock").open("w") as lock:
            with contextlib.suppress(OSError):  # Without locks, drafts are never swept.
                fcntl.flock(lock, fcntl.LOCK_EX)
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
        with contextlib.suppress(OSError), name.open("r+") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            _remove_draft(name.with_suffix(""))


def _remove_draft(draft: Path) -> None:
    if draft.is_dir():
        shutil.rmtree(draft, ignore_errors=True)
    else:
        draft.unlink(missing_ok=True)
    draft.with_suffix(".lock").unlink(missing_ok=True)


def publish(draft: Path, path: AnyPath) -> None:
    """Flushes a finished file or folder to the disk, then renames it to `path`."""
    if isinstance(path, RemotePath):
        path.upload(draft)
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


def to_json(value: Any, **kwargs: Any) -> str:
    """JSON, in which NumPy's values are plain ones and any other object is its `repr`."""

    def plain(item: Any) -> Any:
        return item.tolist() if hasattr(item, "tolist") else repr(item)

    return json.dumps(value, default=plain, **{"indent": 2, **kwargs})


def write_json(path: AnyPath, value: Any) -> None:
    with atomic_file(path) as draft:
        draft.write_text(to_json(value) + "\n", encoding="utf-8")


def _previous(path: Path) -> Path:
    return path.with_name(f".{path.name}.previous")
