"""Labelled TFRecords, in input order, for pipelines that do not use this package."""

import os
from pathlib import Path

import numpy as np

from cnntrans_tf.atomic import atomic_folder, check_replaceable, write_json
from cnntrans_tf.backbone.feature_names import STACKS
from cnntrans_tf.records.features import Features
from cnntrans_tf.records.shards import encode_example

FORMAT = "cnntrans_tf.records"
FORMAT_VERSION = 1
_DESCRIPTION = "dataset.json"
_SHARD_ROWS = 2048


def check_labelled_target(path: str | os.PathLike[str]) -> None:
    check_replaceable(Path(path), _DESCRIPTION, FORMAT, "a folder of labelled records")


def write_labelled(features: Features, path: str | os.PathLike[str]) -> Path:
    """Writes `part-*.tfrecord` and `dataset.json`, in the format of `tfrecords/README.md`."""
    import tensorflow as tf

    path = Path(path)
    check_labelled_target(path)
    names = [name for name in features.sources if name in STACKS]
    with atomic_folder(path, ours=(_DESCRIPTION, "part-*.tfrecord")) as draft:
        for number, start in enumerate(range(0, len(features), _SHARD_ROWS)):
            part = features.take(slice(start, start + _SHARD_ROWS))
            values = {name: part.read(name) for name in names}
            with tf.io.TFRecordWriter(str(draft / f"part-{number:05}.tfrecord")) as writer:
                for row, label in enumerate(part.targets.tolist()):
                    numbers = np.flatnonzero(label).tolist() if part.spec.multi_label else [label]
                    name = ",".join(str(part.classes[number]) for number in numbers if number >= 0)
                    fields: dict[str, bytes | list[int]] = {
                        "key": bytes(part.keys[row]),
                        "label": numbers,
                        "label_name": name.encode("utf-8", "replace"),
                        **{
                            key: value[row].astype("<f2").tobytes() for key, value in values.items()
                        },
                    }
                    writer.write(encode_example(fields))
        description = {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            "rows": len(features),
            "classes": features.classes,
            "multi_label": features.spec.multi_label,
            "features": dict.fromkeys(names, features.spec.shape),
            "backbone": features.backbone.describe() if features.backbone else None,
        }
        write_json(draft / _DESCRIPTION, description)
    return path
