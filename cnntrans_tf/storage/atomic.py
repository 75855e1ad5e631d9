"""Writing files so that a reader sees the old one or the new one, never a part."""

import contextlib
import errno
import json
import os
import shutil
import socket
import tempfile
import time
import uuid
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import msgspec

from cnntrans_tf.errors import DiskFullError
from cnntrans_tf.storage.paths import AnyPath

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_ABANDONED_SECONDS = 24 * 3600


@contextlib.contextmanager
def scratch(folder: AnyPath) -> Iterator[Path]:
    """An unused hidden name in `folder`, or a local one if that is remote.

    What is still under it at the end is removed, and so is what killed processes left
    there. A draft's owner holds a lock on it while it lives.
    """
    if not isinstance(folder, Path):
        folder = Path(tempfile.gettempdir())
    path = folder / f"{_own_prefix()}{uuid.uuid4().hex[:24]}"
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
    """A lock may be unseen on other machines, so their drafts go only once they are old."""
    for name in folder.glob(f".tmp-{'[0-9a-f]' * 32}.lock"):
        with contextlib.suppress(OSError):
            is_old = time.time() - name.stat().st_mtime > _ABANDONED_SECONDS
            if is_old or name.name.startswith(_own_prefix()):
                with filelock.FileLock(name, blocking=False):
                    _remove_draft(name.with_suffix(""))


def _own_prefix() -> str:
    return f".tmp-{zlib.crc32(socket.gethostname().encode()):08x}"


def _remove_draft(draft: Path) -> None:
    remove_tree(draft)
    draft.with_suffix(".lock").unlink(missing_ok=True)


def remove_tree(path: Path) -> None:
    """Removes a file or a folder of ours as far as it can, also where a part is read-only."""
    if path.is_symlink() or not os.path.isdir(path):
        path.unlink(missing_ok=True)
        return
    for folder, _, _ in os.walk(path):
        with contextlib.suppress(OSError):
            os.chmod(folder, 0o700)
    shutil.rmtree(path, ignore_errors=True)


def flush(draft: Path) -> None:
    for file in [draft, *draft.rglob("*")]:
        if file.is_file():
            with file.open("rb") as stream:
                os.fsync(stream.fileno())


def publish(draft: Path, path: AnyPath) -> None:
    """Flushes a finished file or folder to the disk, then renames it to `path`."""
    if not isinstance(path, Path):  # An object store shows an upload only when it is whole.
        path.fs.put_file(str(draft), path.path)
        return
    flush(draft)
    os.replace(draft, path)


@contextlib.contextmanager
def atomic_file(path: AnyPath) -> Iterator[Path]:
    """Yields a name to write to. It becomes `path` if the block succeeds."""
    path = path.resolve() if isinstance(path, Path) else path
    with scratch(path.parent) as draft:
        yield draft
        publish(draft, path)


def to_json(value: object, **kwargs: Any) -> str:
    """JSON, with structures and NumPy's values as plain ones, and other objects as their `repr`."""

    def plain(item: object) -> object:
        if isinstance(item, msgspec.Struct):
            return msgspec.to_builtins(item, enc_hook=plain)
        return item.tolist() if hasattr(item, "tolist") else repr(item)

    return json.dumps(value, default=plain, **{"indent": 2, **kwargs})


def write_json(path: AnyPath, value: object) -> None:
    with atomic_file(path) as draft:
        draft.write_text(to_json(value) + "\n", encoding="utf-8")
