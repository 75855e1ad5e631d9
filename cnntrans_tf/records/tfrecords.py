"""`tf.train.Example`s in TFRecord files."""

import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from cnntrans_tf.errors import InputError
from cnntrans_tf.runtime.startup import import_tensorflow

import_tensorflow()  # With another engine, nothing has yet.

import tensorflow as tf  # noqa: E402

Fields = Mapping[str, bytes | list[int]]


def write_examples(path: Path, rows: Iterable[Fields]) -> list[tuple[int, int]]:
    """Returns each record's size and CRC-32."""
    written = []
    with tf.io.TFRecordWriter(str(path)) as writer:
        for fields in rows:
            example = tf.train.Example()
            for name, value in fields.items():
                if isinstance(value, bytes):
                    example.features.feature[name].bytes_list.value.append(value)
                else:
                    example.features.feature[name].int64_list.value.extend(value)
            writer.write(record := example.SerializeToString(deterministic=True))
            written.append((len(record), zlib.crc32(record)))
    return written


def read_examples(path: Path) -> Iterator[dict[str, Any]]:
    """Undoes `write_examples`."""
    try:
        for record in tf.data.TFRecordDataset(str(path)).as_numpy_iterator():
            fields = tf.train.Example.FromString(record).features.feature.items()
            yield {
                name: field.bytes_list.value[0]
                if field.HasField("bytes_list")
                else list(field.int64_list.value)
                for name, field in fields
            }
    except tf.errors.DataLossError as error:
        raise InputError(f"{path} is damaged. Copy or extract it again.") from error
