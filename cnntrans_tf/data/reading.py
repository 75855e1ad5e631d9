"""The one path from a source to `Examples`."""

import dataclasses
import functools
import os
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from cnntrans_tf.data.cells import Cells
from cnntrans_tf.data.checks import report_odd_labels
from cnntrans_tf.data.columns import Columns, expected_names, find_columns, has_label_name
from cnntrans_tf.data.dialect import Dialect
from cnntrans_tf.data.examples import Examples, Texts, as_examples
from cnntrans_tf.data.joining import merge_sources
from cnntrans_tf.data.label_cells import read_labels
from cnntrans_tf.data.labels import Labels
from cnntrans_tf.data.opening import Source, is_dataset, is_source, open_table
from cnntrans_tf.errors import InputError

Labelled: TypeAlias = Source | tuple[Texts, Labels]


def read_examples(
    data: Source,
    columns: Columns | None = None,
    preferred: Columns | None = None,
    need_labels: bool | None = True,
    dialect: Dialect | None = None,
    use: str = "train",
    whole_rows: bool = False,
) -> Examples:
    """A source's usable rows. Those with no text or no label are skipped, and reported.

    Args:
        data: A file, a folder, `-`, `tfds:NAME`, a frame or a `tf.data` data set.
        columns: Those that should not be guessed.
        preferred: A model's training columns, which are taken where the source has them.
        need_labels: If False, labels are not read. If None, a frame or data set may lack them.
        dialect: What should not be guessed about a file.
        use: Picks a TFDS split: `train`, `validation` or `test`.
        whole_rows: Keeps the other columns too, for a report's list of suspects.
    """
    table = open_table(data, dialect, expected_names(columns, preferred), use)
    is_named = columns is not None and columns.are_named
    if need_labels is None and table.typed and not (has_label_name(table) or is_named):
        return as_examples(data) if table.format == "frame" else read_texts(data)
    columns = find_columns(table, columns, preferred, labelled=need_labels is not False)
    cells = Cells(table, columns, table.stream(), usable_only=True, whole_rows=whole_rows)
    cells.report()
    if columns.label is None:
        return from_cells(cells)
    examples = from_cells(cells, read_labels(cells))
    examples = dataclasses.replace(examples, task_stated=columns.multi_label is not None)
    if preferred is None:
        report_odd_labels(examples)
    columns = dataclasses.replace(columns, multi_label=examples.multi_label)
    return dataclasses.replace(examples, columns=columns)


def read_several(
    sources: Sequence[Source],
    columns: Columns | None = None,
    dialect: Dialect | None = None,
    whole_rows: bool = False,
) -> Examples:
    """Labelled sources as one. Each is read by the first one's columns, if it has them."""
    read = functools.partial(read_examples, dialect=dialect, whole_rows=whole_rows)
    first = read(sources[0], columns)
    preferred = dataclasses.replace(first.columns, multi_label=None)
    others = [read(each, columns, preferred) for each in sources[1:]]
    return merge_sources(first, *others) if others else first


def read_texts(
    data: Source, columns: Columns | None = None, preferred: Columns | None = None
) -> Examples:
    """Every row's text, in order and without labels."""
    table = open_table(data, None, expected_names(columns, preferred), "predict")
    columns = find_columns(table, columns, preferred, labelled=False)
    return from_cells(Cells(table, columns, table.stream()))


def from_cells(cells: Cells, labels: np.ndarray | None = None) -> Examples:
    table, columns = cells.table, cells.columns
    examples = Examples(
        cells.texts,
        None if columns.text_pair is None else cells.pairs,
        labels,
        columns,
        table.source,
        tuple(cells.skipped),
        lines=np.array(cells.numbers, int),
        facts={
            "format": table.format,
            "columns": table.columns,
            "guesses": list(table.guesses),
            "unlabelled": cells.unlabelled,
        },
        splits=table.splits,
        paths=(table.source,),
        other_cells=np.array(cells.others, object) if cells.others else None,
        weights=np.array(cells.weights) if columns.weight else None,
    )
    return examples.with_groups(None if columns.group is None else cells.groups)


def load_examples(
    data: Texts | Source,
    labels: Labels = None,
    columns: Columns | None = None,
    need_labels: bool | None = True,
    whole_rows: bool = False,
) -> Examples:
    """A source with its own labels, if there are no `labels`. Otherwise texts."""
    if isinstance(data, list) and data and all(isinstance(each, os.PathLike) for each in data):
        data = read_several(data, columns, whole_rows=whole_rows)
    if labels is None and is_source(data):
        return read_examples(data, columns, need_labels=need_labels, whole_rows=whole_rows)
    columns = columns or Columns()
    if is_dataset(data) or (is_source(data) and columns.are_named):
        data = read_texts(data, columns)
    return as_examples(data, labels, columns.multi_label)


def source_paths(*sources: Labelled) -> list[str]:
    """The files and folders that these are read from. Values in memory have none."""
    paths: list[str] = []
    for source in sources:
        if isinstance(source, Examples):
            paths += source.paths
        elif isinstance(source, str | os.PathLike):
            paths.append(os.fspath(source))
        elif isinstance(source, list | tuple):
            paths += source_paths(*(s for s in source if isinstance(s, Examples | os.PathLike)))
    return paths


def load_labelled(
    data: Labelled,
    preferred: Columns,
    use: str = "test",
    dialect: Dialect | None = None,
    whole_rows: bool = False,
) -> Examples:
    """`(texts, labels)`, or a labelled source read by the `preferred` columns if it has them."""
    if isinstance(data, Examples):
        return data
    if is_source(data):
        return read_examples(data, None, preferred, True, dialect, use, whole_rows)
    if isinstance(data, tuple | list) and len(data) == 2:
        return as_examples(*data)
    raise InputError("Give texts with their labels, as (texts, labels) or as a labelled file.")
