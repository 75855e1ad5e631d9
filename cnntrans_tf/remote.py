"""Paths such as `gs://bucket/cache`, through `tf.io.gfile`."""

import contextlib
import dataclasses
import fnmatch
import io
import os
import posixpath
import re
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any


@dataclasses.dataclass(frozen=True)
class RemotePath:
    """As much of `Path` as the cache needs. It is written to by `upload` alone."""

    url: str

    def __str__(self) -> str:
        return self.url

    def __truediv__(self, name: str) -> "RemotePath":
        return RemotePath(posixpath.join(self.url, name))

    @property
    def parent(self) -> "RemotePath":
        return RemotePath(posixpath.dirname(self.url))

    @property
    def stem(self) -> str:
        return Path(self.url).stem

    def with_suffix(self, suffix: str) -> "RemotePath":
        return RemotePath(posixpath.splitext(self.url)[0] + suffix)

    def exists(self) -> bool:
        with _gfile() as gfile:
            return bool(gfile.exists(self.url))

    def glob(self, pattern: str) -> list["RemotePath"]:
        """This folder's own entries that match."""
        with contextlib.suppress(FileNotFoundError), _gfile() as gfile:
            return [self / name for name in fnmatch.filter(gfile.listdir(self.url), pattern)]
        return []

    def open(self, mode: str = "rb", buffering: int = -1) -> Any:
        return _Reader(self.url) if buffering == 0 else io.BufferedReader(_Reader(self.url), 2**20)

    def read_bytes(self) -> bytes:
        with self.open() as stream:
            return bytes(stream.read())

    def unlink(self, missing_ok: bool = False) -> None:
        with contextlib.suppress(*[FileNotFoundError] * missing_ok), _gfile() as gfile:
            gfile.remove(self.url)

    def upload(self, file: Path) -> None:
        """The file appears whole or not at all."""
        draft = self.parent / f".tmp-{uuid.uuid4().hex}"
        with _gfile() as gfile:
            gfile.makedirs(self.parent.url)
            try:
                gfile.copy(str(file), draft.url)
                gfile.rename(draft.url, self.url, overwrite=True)
            finally:
                draft.unlink(missing_ok=True)


AnyPath = Path | RemotePath


def any_path(path: str | os.PathLike[str] | RemotePath) -> AnyPath:
    if isinstance(path, RemotePath) or re.match(r"[a-z][a-z0-9]+://", str(path)):
        return RemotePath(str(path).rstrip("/"))
    return Path(path).expanduser().absolute()


def remove_tree(folder: AnyPath) -> None:
    with contextlib.suppress(OSError), _gfile() as gfile:
        gfile.rmtree(str(folder))


@contextlib.contextmanager
def _gfile() -> Iterator[Any]:
    """With TensorFlow's errors turned into Python's."""
    import tensorflow as tf

    try:
        yield tf.io.gfile
    except tf.errors.NotFoundError as error:
        raise FileNotFoundError(error.message) from error
    except (tf.errors.PermissionDeniedError, tf.errors.UnauthenticatedError) as error:
        raise PermissionError(error.message) from error
    except tf.errors.OpError as error:
        raise OSError(error.message) from error


class _Reader(io.RawIOBase):
    def __init__(self, url: str) -> None:
        with _gfile() as gfile:
            self._size, self._position = gfile.stat(url).length, 0
            self._file = gfile.GFile(url, "rb")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
            return 0
        with _gfile():
            if self._file.tell() != self._position:
                self._file.seek(self._position)
            data = self._file.read(min(len(buffer), self._size - self._position))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
