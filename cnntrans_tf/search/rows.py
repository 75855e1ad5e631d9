"""Which rows train, which pick the winner, and which confirm it."""

import dataclasses
import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.backbone.feature_names import DEFAULT_FEATURES
from cnntrans_tf.data import Examples
from cnntrans_tf.data.joining import join_examples
from cnntrans_tf.data.labels import Label
from cnntrans_tf.errors import InputError
from cnntrans_tf.records import Features, FeatureStore
from cnntrans_tf.records.extraction import extract_examples
from cnntrans_tf.splits.stratified import split_rows
from cnntrans_tf.storage.hashing import digest
from cnntrans_tf.training.data import TrainingData

_SHARE = 0.15
_MAX_HELD_ROWS = 2000


def split_groups(rows: Examples, version: int) -> np.ndarray:
    """Before version 3 of its folder, a search kept only equal texts together. It resumes so."""
    return rows.split_groups if version >= 3 else rows.joined_by_group(rows.keys)


def divide(data: TrainingData, seed: int, version: int) -> dict[str, Examples]:
    """`train`, `validation` and `confirmation`, and `test` if that was given."""
    train, parts = data.train, dict(data.held_out)
    count = min(_SHARE * len(train), _MAX_HELD_ROWS)
    groups = split_groups(train, version)
    for name in ("confirmation", "validation"):
        if name not in parts:
            share = min(count / len(train), 0.5)
            strata = train.task.strata(train.targets(data.classes))
            kept, held = split_rows(groups, strata, share, seed)
            if not len(held):
                raise InputError(
                    f"{train.source} has too few rows to hold some out for a search. Give each "
                    "class at least three different texts or groups, or use train."
                )
            train, parts[name] = train.take(kept), train.take(held)
            # Found again among fewer rows, near copies could differ.
            groups = groups[kept] if version >= 3 else split_groups(train, version)
    # In one order, so that a row's number does not depend on whether test rows were given.
    names = [name for name in ("validation", "confirmation", "test") if name in parts]
    return {"train": train, **{name: parts[name] for name in names}}


def extract_parts(
    parts: dict[str, Examples],
    backbone: Backbone,
    classes: Sequence[Label],
    names: Sequence[str] = DEFAULT_FEATURES,
) -> dict[str, Features]:
    """Each part, as a view of one extraction."""
    store = FeatureStore(backbone, backbone.runtime.cache)
    whole = extract_examples(join_examples(*parts.values()), store, classes, names)
    ends = np.cumsum([len(part) for part in parts.values()])
    return dict(
        zip(parts, map(whole.take, np.split(np.arange(len(whole)), ends[:-1])), strict=True)
    )


def join(*views: Features) -> Features:
    """Views of one extraction, end to end."""
    fields = ("keys", "labels", "rows")
    joined: dict[str, Any] = {
        name: np.concatenate([getattr(view, name) for view in views]) for name in fields
    }
    return dataclasses.replace(views[0], **joined)


def rows_digest(data: TrainingData, version: int) -> str:
    """A hash of the rows and labels that trials depend on."""
    sets = [rows for rows in (data.train, data.held_out.get("validation")) if rows]
    contents = (rows.keys.tobytes() + split_groups(rows, version).tobytes() for rows in sets)
    keys = [hashlib.sha256(content).hexdigest() for content in contents]
    if data.train.weights is not None:
        keys.append(hashlib.sha256(data.train.weights.tobytes()).hexdigest())
    return digest([keys, [rows.required_labels.tolist() for rows in sets]])
