"""Several sets of rows as one."""

import collections
import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from cnntrans_tf.data.examples import Examples
from cnntrans_tf.data.label_cells import merge_spellings
from cnntrans_tf.data.labels import Label, as_tuples
from cnntrans_tf.data.numbers import read_numbers
from cnntrans_tf.errors import InputError
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.tasks import MULTI_LABEL
from cnntrans_tf.tasks.regression import REGRESSION
from cnntrans_tf.tasks.task import Task

# What a row has in each of these fields, where only the other parts have any.
_ABSENT = {"groups": np.array("", object), "weights": 1.0, "other_cells": {}, "lines": 0}


def join_examples(*parts: Examples) -> Examples:
    """End to end."""
    extras: list[Any] = [part.extra for part in parts]
    joined: dict[str, Any] = {}
    for name, absent in _ABSENT.items():
        found = [(part.arrays[name], len(part)) for part in parts]
        if any(values is not None for values, _ in found):
            joined[name] = np.concatenate(
                [np.full(n, absent) if v is None else v for v, n in found]
            )
    return dataclasses.replace(
        parts[0],
        texts=[text for part in parts for text in part.texts],
        pairs=parts[0].pairs and [text for part in parts for text in part.pairs or []],
        labels=np.concatenate([part.required_labels.astype(object) for part in parts]),
        paths=tuple(path for part in parts for path in part.paths),
        extra=None if any(e is None for e in extras) else np.concatenate(extras),
        **joined,
    )


def with_one_row_for_each_text(rows: Examples) -> Examples:
    """For several labels that were given as a row for each."""
    if rows.extra is not None or any(len(row) != 1 for row in rows.required_labels):
        return rows
    labels: dict[bytes, list[Label]] = collections.defaultdict(list)
    for key, row in zip(rows.keys, rows.required_labels, strict=True):
        labels[key] += row
    if all(len(set(row)) == 1 for row in labels.values()):
        return rows
    log.warning(f"{rows.source}: {len(rows):,} rows give the labels of {len(labels):,} texts.")
    firsts = np.sort(np.unique(rows.keys, return_index=True)[1])
    return dataclasses.replace(rows.take(firsts), labels=as_tuples(list(labels.values())))


def merge_sources(*parts: Examples) -> Examples:
    """Files that were read apart. Where they disagree about a text, the later one wins."""
    source = " and ".join(part.source for part in parts)
    if len({part.pairs is None for part in parts}) > 1:
        raise InputError(f"Only some of {source} have pairs of texts. Give files that are alike.")
    joined = join_examples(*parts)
    labels, task = _merged_labels(parts, joined, source)
    merged = dataclasses.replace(
        joined,
        labels=labels,
        task=task,
        columns=joined.columns.for_task(task),
        source=source,
        skipped=tuple(line for part in parts for line in part.skipped),
    )
    kept = _standing_rows(merged, np.repeat(np.arange(len(parts)), list(map(len, parts))))
    overruled = len(merged) - len(kept)
    if overruled:
        log.warning(f"{source}: a later file changes the label of {overruled:,} row(s), and wins.")
    unlabelled = sum(part.reading.unlabelled for part in parts)
    reading = dataclasses.replace(joined.reading, unlabelled=unlabelled, overruled=overruled)
    splits = dict(parts[0].splits)
    for use in ("validation", "test"):
        held = [each for part in parts if isinstance(each := part.splits.get(use), Examples)]
        if held:
            splits[use] = merge_sources(*held)
    return dataclasses.replace(merged.take(kept), reading=reading, splits=splits)


def _merged_labels(
    parts: Sequence[Examples], joined: Examples, source: str
) -> tuple[np.ndarray, Task]:
    """A few corrections may not show the task that all the rows together do."""
    tasks = [part.task for part in parts]
    task = next((each for each in (REGRESSION, MULTI_LABEL) if each in tasks), tasks[0])
    if task == REGRESSION:
        return np.concatenate(
            [read_numbers(p.required_labels.tolist(), p.place) for p in parts]
        ), task
    rows = [row if isinstance(row, tuple) else (row,) for row in joined.required_labels]
    spellings = [str(name) for row in rows for name in row]
    names = iter(merge_spellings(spellings, source, joined.columns.exact_labels))
    labels = as_tuples([[next(names) for _ in row] for row in rows])
    return labels if task == MULTI_LABEL else np.array([row[0] for row in labels], object), task


def _standing_rows(rows: Examples, files: np.ndarray) -> list[int]:
    """Those whose label is one that the last file with their text gives it."""
    columns = [*rows.text_columns, *([] if rows.extra is None else rows.extra.T)]
    spaced = ([" ".join(text.split()) for text in column] for column in columns)
    claims = list(zip(zip(*spaced, strict=True), rows.required_labels, files, strict=True))
    last_file = {text: file for text, _, file in claims}
    made = set(claims)
    return [
        row for row, (text, label, _) in enumerate(claims) if (text, label, last_file[text]) in made
    ]
