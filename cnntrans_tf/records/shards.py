"""One shard: a TFRecord file of one feature and its index, as `tfrecords/README.md` sets out."""

import io
import zipfile
import zlib
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from cnntrans_tf.atomic import atomic_file, publish, scratch
from cnntrans_tf.hashing import file_digest
from cnntrans_tf.remote import AnyPath

INDEX_TYPE = np.dtype(
    [("key", "S32"), ("offset", "<i8"), ("size", "<i8"), ("crc32", "<u4"), ("tokens", "<i4")]
)
# A TFRecord frames its data with a length and two checksums.
_BEFORE, _AFTER = 12, 4

Layouts = dict[int, tuple[int, tuple[int, ...]]]


def encode_example(fields: Mapping[str, bytes | list[int]]) -> bytes:
    import tensorflow as tf

    example = tf.train.Example()
    for name, value in fields.items():
        if isinstance(value, bytes):
            example.features.feature[name].bytes_list.value.append(value)
        else:
            example.features.feature[name].int64_list.value.extend(value)
    return example.SerializeToString(deterministic=True)


def write_shard(
    folder: AnyPath,
    keys: np.ndarray,
    values: Sequence[np.ndarray],
    tokens: np.ndarray,
    on_named: Callable[[AnyPath], None] | None = None,
) -> None:
    """Writes rows in key order. The shard is named after its content, and appears last."""
    import tensorflow as tf

    index = np.empty(len(keys), INDEX_TYPE)
    with scratch(folder) as draft:
        offset = 0
        with tf.io.TFRecordWriter(str(draft)) as writer:
            for position, row in enumerate(np.argsort(keys)):
                value = values[row].astype("<f2", copy=False)
                record = encode_example(
                    {
                        "key": bytes(keys[row]),
                        "value": value.tobytes(),
                        "shape": list(value.shape),
                        "tokens": [int(tokens[row])],
                    }
                )
                writer.write(record)
                offset += _BEFORE
                index[position] = keys[row], offset, len(record), zlib.crc32(record), tokens[row]
                offset += len(record) + _AFTER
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
        return _content_name(shard) == shard.stem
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
            start, shape = layouts.get(size) or layouts.setdefault(size, _layout(record))
            values.append(np.ndarray(shape, "<f2", record, start))
    return values


def _layout(record: bytes) -> tuple[int, tuple[int, ...]]:
    import tensorflow as tf

    fields = tf.train.Example.FromString(record).features.feature
    value = fields["value"].bytes_list.value[0]
    # With its tag and length before it, so that a value of zeros is not found a byte off.
    framed = fields["value"].bytes_list.SerializeToString()
    return record.index(framed) + len(framed) - len(value), tuple(fields["shape"].int64_list.value)


def _content_name(path: AnyPath) -> str:
    return file_digest(path)[:32]
