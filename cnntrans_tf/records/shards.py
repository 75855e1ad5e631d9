"""One shard: a TFRecord file of one feature and its index, as `tfrecords/README.md` sets out."""

import functools
import io
import zipfile
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

import cnntrans_tf as ct
from cnntrans_tf.storage.atomic import atomic_file, publish, scratch
from cnntrans_tf.storage.hashing import file_digest, version_of
from cnntrans_tf.storage.paths import AnyPath

INDEX_TYPE = np.dtype(
    [("key", "S32"), ("offset", "<i8"), ("size", "<i8"), ("crc32", "<u4"), ("tokens", "<i4")]
)
# A TFRecord frames its data with a length and two checksums.
_BEFORE = 12
_AFTER = 4

Layouts = dict[int, tuple[int, tuple[int, ...]]]


def write_shard(
    folder: AnyPath,
    keys: np.ndarray,
    values: Sequence[np.ndarray],
    tokens: np.ndarray,
    on_named: Callable[[AnyPath], None] | None = None,
) -> None:
    """Writes rows in key order. The shard is named after its content, and appears last."""
    order = np.argsort(keys)
    index = np.empty(len(keys), INDEX_TYPE)
    rows = (
        {
            "key": bytes(keys[row]),
            "value": values[row].astype("<f2", copy=False).tobytes(),
            "shape": list(values[row].shape),
            "tokens": [int(tokens[row])],
        }
        for row in order
    )
    with scratch(folder) as draft:
        sizes, checksums = np.transpose(ct.records.tfrecords.write_examples(draft, rows))
        index["key"] = keys[order]
        index["tokens"] = tokens[order]
        index["size"] = sizes
        index["crc32"] = checksums
        index["offset"] = np.cumsum(_BEFORE + sizes + _AFTER) - sizes - _AFTER
        shard = folder / f"{_content_name(draft)}.tfrecord"
        if on_named:
            on_named(shard)
        with atomic_file(index_path(shard)) as path, path.open("wb") as stream:
            np.savez(stream, index=index)
        publish(draft, shard)


def index_path(shard: AnyPath) -> AnyPath:
    return shard.with_suffix(".index")


def read_index(shard: AnyPath) -> np.ndarray | None:
    """The shard's index, or None if that is missing or damaged."""
    try:
        content = io.BytesIO(index_path(shard).read_bytes())
    except FileNotFoundError:
        return None
    try:
        with zipfile.ZipFile(content) as archive, archive.open("index.npy") as stream:
            index = np.lib.format.read_array(stream, allow_pickle=False)
            stream.read()  # The archive checks its checksum at the end of the member.
    except Exception:  # Damaged bytes make zipfile and NumPy raise errors of many types.
        return None
    return index if index.dtype == INDEX_TYPE else None


def is_intact(shard: AnyPath) -> bool:
    try:
        return _remembered_name(shard, version_of(shard)) == shard.stem
    except FileNotFoundError:
        return False


def read_values(shard: AnyPath, entries: np.ndarray, layouts: Layouts) -> list[np.ndarray] | None:
    """The values at some entries of the shard's index, or None if any of them is damaged.

    A shard's records of one size have their value in one place. `layouts` remembers it, since
    parsing each would take longer than a light head's step.
    """
    values = []
    try:
        stream = shard.open("rb", buffering=0)
    except FileNotFoundError:
        return None
    with stream:
        for _, offset, size, checksum, _ in entries.tolist():
            stream.seek(offset)
            record = stream.read(size)
            if zlib.crc32(record) != checksum:
                return None
            if size not in layouts:
                layouts[size] = _find_value(record)
            start, shape = layouts[size]
            values.append(np.ndarray(shape, "<f2", record, start))
    return values


def _find_value(record: bytes) -> tuple[int, tuple[int, ...]]:
    """Where the bytes of a record's `value` start, and its `shape`. Reading needs no TensorFlow."""
    entries = {}
    for entry in _submessages(_submessages(record)[0]):
        name, feature = _submessages(entry)
        entries[name] = _submessages(feature)[0]
    (value,) = _submessages(entries[b"value"])
    sizes = io.BytesIO(_submessages(entries[b"shape"])[0])
    # With its tag and length before it, so that a value of zeros is not found a byte off.
    end = record.index(entries[b"value"]) + len(entries[b"value"])
    return end - len(value), (_varint(sizes), _varint(sizes))


def _submessages(message: bytes) -> list[bytes]:
    """The fields of a protocol buffer. In a `tf.train.Example`, each has a tag and a length."""
    stream = io.BytesIO(message)
    return [stream.read(_varint(stream)) for _ in iter(lambda: stream.read(1), b"")]


def _varint(stream: io.BytesIO) -> int:
    (byte,) = stream.read(1)
    return byte if byte < 128 else byte - 128 + 128 * _varint(stream)


@functools.lru_cache(maxsize=65_536)
def _remembered_name(shard: AnyPath, version: object) -> str:
    return _content_name(shard)


def _content_name(path: AnyPath) -> str:
    return file_digest(path)[:32]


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
        paths = all_shards(self._folder)
        parts = []
        for index in map(read_index, paths):
            parts.append(np.array([] if index is None else index["key"], _PREFIX))
        parts.append(np.array([b"~"], _PREFIX))  # After every key, so that each has a place.
        prefixes = np.concatenate(parts)
        owners = np.repeat(np.arange(len(parts), dtype=np.int32), list(map(len, parts)))
        order = np.argsort(prefixes, kind="stable")
        return paths, prefixes[order], owners[order]


_contents = functools.lru_cache(maxsize=64)(_Contents)
