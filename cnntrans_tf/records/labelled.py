"""Labelled TFRecords, in input order, for pipelines that do not use this package."""

import dataclasses
import functools
import json
from collections.abc import Iterator
from pathlib import Path

import msgspec
import numpy as np

import cnntrans_tf as ct
from cnntrans_tf import migrations
from cnntrans_tf.backbone.backbone import BackboneDescription
from cnntrans_tf.backbone.feature_names import STACKS
from cnntrans_tf.data.columns import Columns
from cnntrans_tf.data.table import as_text
from cnntrans_tf.errors import InputError
from cnntrans_tf.records.features import Features, FeatureSpec, StoredOrigin
from cnntrans_tf.records.sources import FeatureSource, StackSource
from cnntrans_tf.storage.atomic import write_json
from cnntrans_tf.storage.folders import atomic_folder, check_replaceable, read_folder
from cnntrans_tf.storage.paths import PathLike, local_path
from cnntrans_tf.tasks import MULTI_LABEL
from cnntrans_tf.tasks.task import UNSEEN

FORMAT = "cnntrans_tf.records"
# Version 2 added each row's group, `task`, `paired` and `columns`, and lists several names as JSON.
FORMAT_VERSION = 2
_DESCRIPTION = "dataset.json"
_SHARD_ROWS = 2048


def check_labelled_target(path: PathLike) -> None:
    check_replaceable(local_path(path), _DESCRIPTION, FORMAT, "a folder of labelled records")


def write_labelled(features: Features, path: PathLike) -> Path:
    """Writes `part-*.tfrecord` and `dataset.json`, in the format of `tfrecords/README.md`."""
    path = local_path(path)
    check_labelled_target(path)
    if not features.task.has_classes:
        raise InputError("Labelled records hold classes, and not scores. The cache has these rows.")
    names = [name for name in features.sources if name in STACKS]
    groups = np.unique(features.split_groups, return_inverse=True)[1]
    backbone, columns = _making_of(features)
    with atomic_folder(path, ours=(_DESCRIPTION, "part-*.tfrecord")) as draft:
        for number, start in enumerate(range(0, len(features), _SHARD_ROWS)):
            rows = slice(start, start + _SHARD_ROWS)
            records = _rows(features.take(rows), groups[rows], names)
            ct.records.tfrecords.write_examples(draft / f"part-{number:05}.tfrecord", records)
        description = {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            "rows": len(features),
            "classes": features.classes,
            "task": features.task.name,
            "multi_label": features.task == MULTI_LABEL,
            "features": dict.fromkeys(names, features.spec.shape),
            "paired": features.spec.paired,
            "columns": dataclasses.asdict(columns),
            "backbone": backbone,
        }
        write_json(draft / _DESCRIPTION, description)
    return path


def _making_of(features: Features) -> tuple[BackboneDescription | None, Columns]:
    if features.origin:
        return features.origin.store.describe(), features.origin.examples.columns
    if features.stored:
        return features.stored.backbone, features.stored.columns
    return None, Columns()


def read_labelled(path: PathLike) -> Features:
    """What `extract --out` wrote, in memory. It has no texts, and only the name of its backbone."""
    path = local_path(path)
    return read_folder(path, functools.partial(_read, path))


def _read(path: Path, folder: Path) -> Features:
    try:
        facts = json.loads((folder / _DESCRIPTION).read_bytes())
        version = facts["format_version"]
        count = facts["rows"]
        shapes = facts["features"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} has no sound {_DESCRIPTION}. Give what extract --out wrote."
        ) from error
    if version > FORMAT_VERSION:
        raise InputError(f"{path} has the newer format {version}. Upgrade cnntrans_tf to open it.")
    files = sorted(folder.glob("part-*.tfrecord"))
    rows = [row for file in files for row in ct.records.tfrecords.read_examples(file)]
    if len(rows) != count:
        raise InputError(f"{path} has {len(rows)} of its {count} rows. Copy or extract it again.")
    layers, width = next(iter(shapes.values()))
    facts = migrations.labelled_description(facts)
    spec = FeatureSpec(layers, width, facts["classes"], paired=facts["paired"], task=facts["task"])
    sources: dict[str, FeatureSource] = {}
    for name in shapes:
        values = np.frombuffer(b"".join(row.pop(name) for row in rows), "<f2")
        sources[name] = StackSource(values.reshape(count, layers, width))
    owners = np.repeat(np.arange(count), [len(row["label"]) for row in rows])
    numbers = np.array([number for row in rows for number in row["label"]], np.int32)
    labels = spec.task.encode(owners, numbers, (count, spec.num_classes))
    keys = np.array([row["key"] for row in rows], "S32")
    groups = migrations.labelled_groups(version, rows)
    columns = msgspec.convert(facts["columns"], Columns)
    stored = StoredOrigin(facts["backbone"], columns, groups)
    return Features(spec, keys, labels, sources, np.arange(count), stored=stored)


def _rows(
    part: Features, groups: np.ndarray, names: list[str]
) -> Iterator[dict[str, bytes | list[int]]]:
    values = {name: part.read(name).astype("<f2") for name in names}
    rows, numbers = part.task.entries(part.targets)
    for row, own in enumerate(np.split(numbers, np.searchsorted(rows, range(1, len(part))))):
        labels = [str(part.classes[number]) for number in own if number != UNSEEN]
        name = "".join(labels) if part.task.is_exclusive else as_text(labels)
        yield {
            "key": bytes(part.keys[row]),
            "group": [int(groups[row])],
            "label": own.tolist(),
            "label_name": name.encode("utf-8", "replace"),
            **{key: value[row].tobytes() for key, value in values.items()},
        }
