"""The one path from a source to `Examples`."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias

from cnntrans_tf.data.cells import Cells
from cnntrans_tf.data.checks import report_odd_labels
from cnntrans_tf.data.column_guesses import LABELS, PLAIN_LABELS, SPLITS, say_the_same, simple
from cnntrans_tf.data.columns import Columns, expected_names, find_columns
from cnntrans_tf.data.dialect import Dialect
from cnntrans_tf.data.examples import Examples, Texts, as_examples
from cnntrans_tf.data.joining import merge_sources, with_one_row_for_each_text
from cnntrans_tf.data.labels import Labels, as_labels
from cnntrans_tf.data.opening import (
    Frame,
    Source,
    is_dataset,
    is_frame,
    is_source,
    open_frame,
    open_table,
    own_names,
)
from cnntrans_tf.data.table import Row, Table, as_text
from cnntrans_tf.errors import InputError, option, without_column_options
from cnntrans_tf.tasks import MULTI_LABEL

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
        use: `train`, `validation` or `test`. It picks a TFDS split, or the rows marked so.
        whole_rows: Keeps the other columns too, for a report's list of suspects.
    """
    table = open_table(data, dialect, expected_names(columns, preferred), use)
    is_named = columns is not None and bool(columns.names)
    has_labels = table.roles.get("label") or any(simple(name) in LABELS for name in table.columns)
    if need_labels is None and table.typed and not (is_named or has_labels):
        return _frame_texts(data) if table.format == "frame" else read_texts(data)
    split = _split_column(table, columns) if need_labels is not False else None
    if split:
        table = dataclasses.replace(table, bookkeeping=[*table.bookkeeping, split])
    columns = find_columns(table, columns, preferred, labelled=need_labels is not False)
    if split is None:
        return _read_rows(table, columns, table.stream(), preferred is None, whole_rows)

    def read(wanted: str) -> Examples:
        marks = ((n, row, simple(as_text(row.get(split)))) for n, row in table.read())
        rows = ((n, row) for n, row, mark in marks if SPLITS.get(mark, "train") == wanted)
        return _read_rows(table, columns, rows, preferred is None and wanted == use, whole_rows)

    uses = {SPLITS.get(simple(value), "train") for value in table.values(split)}
    use = use if use in uses else max(uses - {"train"})
    examples = read(use)
    splits = {}
    for other in sorted(uses - {use}) if use == "train" else ():
        with contextlib.suppress(InputError):  # Test rows often have no labels.
            splits[other] = read(other)
    held = "".join(f" It holds out {len(rows):,} for {name}." for name, rows in splits.items())
    table.guesses.report(f"reading the rows that {split!r} marks as {use}.{held}")
    reading = dataclasses.replace(examples.reading, guesses=list(table.guesses))
    return dataclasses.replace(examples, splits=splits, reading=reading)


def _split_column(table: Table, named: Columns | None) -> str | None:
    """A column that says which split each row is in, and names several."""
    taken = [*map(simple, named.names if named else ()), *PLAIN_LABELS]
    for name in table.columns:
        uses = [SPLITS.get(simple(value)) for value in table.values(name)]
        are_splits = len(set(uses) - {None}) > 1 and uses.count(None) < len(uses) / 10
        if are_splits and simple(name) not in taken:
            return name
    return None


def _read_rows(
    table: Table, columns: Columns, rows: Iterable[tuple[int, Row]], is_new: bool, whole_rows: bool
) -> Examples:
    """`is_new` says that no model has been trained on this label column."""
    cells = Cells(table, columns, rows, usable_only=True, whole_rows=whole_rows)
    cells.report()
    examples = cells.examples()
    if columns.label is None:
        return examples
    if columns.stated_task == MULTI_LABEL:
        examples = with_one_row_for_each_text(examples)
    if is_new:
        report_odd_labels(examples)
    return dataclasses.replace(examples, columns=columns.for_task(examples.task))


def read_several(
    sources: Sequence[Source],
    columns: Columns | None = None,
    dialect: Dialect | None = None,
    whole_rows: bool = False,
) -> Examples:
    """Labelled sources as one. Each is read by the first one's columns, if it has them."""
    read = functools.partial(read_examples, dialect=dialect, whole_rows=whole_rows)
    first = read(sources[0], columns)
    preferred = first.columns.for_task(None if first.task.has_classes else first.task)
    others = []
    for source in sources[1:]:
        table = open_table(source, dialect, expected_names(columns, preferred))
        has_texts = set(preferred.texts) <= set(table.fields)
        with without_column_options():
            others.append(read(table, columns, preferred if has_texts else None))
    return merge_sources(first, *others) if others else first


def read_texts(
    data: Source, columns: Columns | None = None, preferred: Columns | None = None
) -> Examples:
    """Every row's text, in order and without labels."""
    table = open_table(data, None, expected_names(columns, preferred), "predict")
    columns = find_columns(table, columns, preferred, labelled=False)
    return Cells(table, columns, table.stream()).examples()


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
    labels = list(labels) if isinstance(labels, Iterator) else labels
    if is_dataset(data) or (is_source(data) and columns.names):
        data = read_texts(data, columns)
    elif is_frame(data):
        data = _frame_texts(data, labels)
    elif columns.extra and not isinstance(data, Examples):
        raise InputError(
            f"{option('extra')} names columns, so give a frame or a file that has them."
        )
    examples = as_examples(data, labels, columns.stated_task)
    if columns.task is None or examples.labels is None:
        return examples
    if labels is None:  # They were read for another task.
        examples = as_examples(examples, examples.labels, columns.stated_task)
    own = dataclasses.replace(examples.columns.for_task(examples.task), order=columns.order)
    return dataclasses.replace(examples, columns=own)


def _frame_texts(frame: Frame, labels: Labels = None) -> Examples:
    """One column is a text and two are a pair, unless one only repeats the labels."""
    table = open_frame(frame)
    answers = [] if labels is None else as_labels(labels).tolist()
    cells = {name: [as_text(row[name]) for _, row in table.read()] for name in table.columns}
    leaks = [name for name in cells if say_the_same(cells[name], answers)]
    leaks += [name for name in cells if name == getattr(labels, "name", None)]
    if len(cells) > 2 or set() < set(leaks) < set(cells):
        return read_texts(dataclasses.replace(table, bookkeeping=leaks))
    names = own_names(frame) or []
    columns = Columns(tuple(names[:1]), tuple(names[1:]))
    return dataclasses.replace(as_examples(frame), columns=columns)


def texts_by_name(data: Texts, preferred: Columns) -> Texts:
    """A frame with names is read by a model's columns, in whatever order it has them."""
    is_named = is_frame(data) and preferred.texts and own_names(data)
    return read_texts(data, preferred=preferred) if is_named else data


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
        return as_examples(texts_by_name(data[0], preferred), data[1])
    raise InputError("Give texts with their labels, as (texts, labels) or as a labelled file.")
