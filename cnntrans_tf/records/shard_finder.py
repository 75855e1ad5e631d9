"""Which shards may hold some rows, at a cost that does not grow with the cache."""

import functools
from pathlib import Path

import numpy as np

from cnntrans_tf.records import shards
from cnntrans_tf.storage.paths import AnyPath

_PREFIX = "S12"  # Of a key. A false match only means that one more index is read.


def all_shards(folder: AnyPath) -> list[AnyPath]:
    return [folder / name for name in sorted(path.name for path in folder.glob("*.tfrecord"))]


def likely_shards(folder: AnyPath, keys: np.ndarray) -> list[AnyPath]:
    """It reads the indexes again only when the folder's time changes.

    So it can miss a shard that came within the same tick, which suits only a caller that would
    compute those rows anyway.
    """
    if not isinstance(folder, Path):
        return all_shards(folder)
    try:
        changed = folder.stat().st_mtime_ns
    except OSError:
        return []
    return _contents(folder).find(keys, changed)


class _Contents:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._known: tuple[int, list[AnyPath], np.ndarray, np.ndarray] | None = None

    def find(self, keys: np.ndarray, changed: int) -> list[AnyPath]:
        if self._known is None or self._known[0] != changed:
            self._known = changed, *self._read()
        _, paths, prefixes, owners = self._known
        wanted = keys.astype(_PREFIX)
        places = np.searchsorted(prefixes, wanted)
        return [paths[owner] for owner in np.unique(owners[places[prefixes[places] == wanted]])]

    def _read(self) -> tuple[list[AnyPath], np.ndarray, np.ndarray]:
        paths, parts = all_shards(self._folder), []
        for index in map(shards.read_index, paths):
            parts.append(np.array([] if index is None else index["key"], _PREFIX))
        parts.append(np.array([b"~"], _PREFIX))  # After every key, so that each has a place.
        prefixes = np.concatenate(parts)
        owners = np.repeat(np.arange(len(parts), dtype=np.int32), list(map(len, parts)))
        order = np.argsort(prefixes, kind="stable")
        return paths, prefixes[order], owners[order]


_contents = functools.lru_cache(maxsize=64)(_Contents)
