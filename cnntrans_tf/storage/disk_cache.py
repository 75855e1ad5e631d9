"""Small results that took work to find, kept on this machine for later processes."""

import contextlib
import json
import os
from collections.abc import Callable
from pathlib import Path

from cnntrans_tf.storage.atomic import write_json
from cnntrans_tf.storage.hashing import digest

FORMAT_VERSION = 1


def machine_folder() -> Path:
    """It is apart from the cache of features, which may be in any working folder."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "cnntrans_tf")
    return Path(os.environ.get("CNNTRANS_WEIGHTS") or home).expanduser()


class DiskCache:
    """The text that is kept of one `kind` for a `key`. A damaged one counts as absent."""

    def __init__(self, kind: str, key: object) -> None:
        self._key = key
        self._path = machine_folder() / f"v{FORMAT_VERSION}" / kind / f"{digest(key)}.json"

    def read(self) -> str | None:
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            content = json.loads(self._path.read_bytes())
            if content["checksum"] == digest(content["value"]):
                return content["value"]
        return None

    def write(self, value: str) -> None:
        with contextlib.suppress(OSError):  # The next process will just find it again.
            write_json(self._path, {"key": self._key, "value": value, "checksum": digest(value)})

    def read_or(self, find: Callable[[], str]) -> str:
        if (value := self.read()) is None:
            self.write(value := find())
        return value
