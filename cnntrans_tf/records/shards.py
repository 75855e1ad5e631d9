"""One shard: a TFRecord file of one feature and its index, as `tfrecords/README.md` sets out."""

import functools
import io
import zipfile
import zlib
from collections.abc import Callable, Sequence

import numpy as np

import cnntrans_tf as ct
from cnntrans_tf.storage.atomic import atomic_file, publish, scratch
from cnntrans_tf.storage.hashing import file_digest, version_of
from cnntrans_tf.storage.paths import AnyPath

INDEX_TYPE = np.dtype(
    [("key", "S32"), ("offset", "<i8"), ("size", "<i8"), ("crc32", "<u4"), ("tokens", "<i4")]
)
# A TFRecord frames its data with a length and two checksums.
_BEFORE, _AFTER = 12, 4

Layouts = dict[int, tuple[int, tuple[int, ...]]]


def write_shard(
    folder: AnyPath,
    keys: np.ndarray,
    values: Sequence[np.ndarray],
    tokens: np.ndarray,
    on_named: Callable[[AnyPath], None] | None = None,
) -> None:
    """Writes rows in key order. The shard is named after its content, and appears last."""
    order, index = np.argsort(keys), np.empty(len(keys), INDEX_TYPE)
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
        index["key"], index["tokens"] = keys[order], tokens[order]
        index["size"], index["crc32"] = sizes, checksums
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
                layouts[size] = ct.records.tfrecords.find_value(record)
            start, shape = layouts[size]
            values.append(np.ndarray(shape, "<f2", record, start))
    return values


@functools.lru_cache(maxsize=65_536)
def _remembered_name(shard: AnyPath, version: object) -> str:
    return _content_name(shard)


def _content_name(path: AnyPath) -> str:
    return file_digest(path)[:32]
