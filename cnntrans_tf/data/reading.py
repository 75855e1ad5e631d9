"""The one path from a file to `Examples`."""

import dataclasses
import os
from typing import Any

import numpy as np

from cnntrans_tf.data.columns import find_columns
from cnntrans_tf.data.examples import Columns, Examples, as_examples, has_tuples
from cnntrans_tf.data.label_cells import read_labels
from cnntrans_tf.data.tables import Table, read_table
from cnntrans_tf.errors import InputError
from cnntrans_tf.progress import log


def load_examples(data: Any, labels: Any = None, columns: Columns | None = None) -> Examples:
    """A labelled file, if `data` is a path and there are no `labels`. Otherwise texts."""
    if labels is not None or not isinstance(data, str | os.PathLike):
        return as_examples(data, labels)
    if isinstance(data, str) and not os.path.exists(data):
        raise InputError(
            f"There is no file {data!r:.200}. Check the path. If this is a text, put it in a list."
        )
    return read_examples(data, columns)


def load_labelled(data: Any, preferred: Columns) -> Examples:
    """`(texts, labels)`, or a labelled file read by the `preferred` columns if it has them."""
    if isinstance(data, Examples):
        return data
    if isinstance(data, str | os.PathLike):
        return read_examples(data, preferred=preferred)
    if isinstance(data, tuple | list) and len(data) == 2:
        return as_examples(*data)
    raise InputError("Give texts with their labels, as (texts, labels) or as a labelled file.")


def read_examples(
    path: str | os.PathLike[str],
    columns: Columns | None = None,
    preferred: Columns | None = None,
    need_labels: bool = True,
) -> Examples:
    """A file's usable rows. Those with no text or no label are skipped, and reported.

    Without `need_labels`, labels are not read, and every row with a text is usable.
    """
    table = read_table(path)
    columns = find_columns(table, columns or Columns(), preferred, need_labels)
    examples = _texts(table, columns)
    usable, wanted = ~_blank(examples), f"a text in {columns.text!r}"
    if columns.label is not None:
        usable &= [bool(label.strip()) for label in table.column(columns.label, lists=True)]
        wanted += f" and a label in {columns.label!r}"
    if not usable.any():
        raise InputError(
            f"{table.source} has no row with {wanted}. "
            "Fill them in, or name other columns with --text and --label."
        )
    skipped = tuple(table.lines[row] for row in np.flatnonzero(~usable))
    if skipped:
        log.warning(
            "%s: skipped %d row(s) without %s, on %s.",
            *(table.source, len(skipped), wanted, _line_list(skipped)),
        )
    examples = dataclasses.replace(examples.take(np.flatnonzero(usable).tolist()), skipped=skipped)
    if columns.label is None:
        return examples
    cells = [table.rows[row][columns.label] for row in np.flatnonzero(usable)]
    names = read_labels(cells, columns.multi_label, table.source)
    if set(names) == {"-1"}:
        raise InputError(
            f"Every label in {table.source} is -1, the mark of an unlabelled split. "
            "It can be given to predict, but training and scoring need real labels."
        )
    columns = dataclasses.replace(columns, multi_label=has_tuples(names))
    return dataclasses.replace(examples, labels=names, columns=columns)


def all_rows(table: Table, columns: Columns) -> Examples:
    """Every row's text, in order and without labels."""
    examples = _texts(table, columns)
    blank = tuple(table.lines[row] for row in np.flatnonzero(_blank(examples)))
    if blank:
        log.warning(
            "%s: %d row(s) have no text, on %s.", table.source, len(blank), _line_list(blank)
        )
    return examples


def _texts(table: Table, columns: Columns) -> Examples:
    texts, *pairs = (table.column(name) for name in columns.texts)
    lines = np.array(table.lines)
    examples = Examples(
        texts, pairs[0] if pairs else None, None, columns, table.source, lines=lines
    )
    return examples.with_groups(table.column(columns.group) if columns.group else None)


def _blank(examples: Examples) -> np.ndarray:
    """A pair with one of its texts still has something to classify."""
    seconds = examples.pairs or [""] * len(examples)
    rows = zip(examples.texts, seconds, strict=True)
    return np.array([not (first.strip() or second.strip()) for first, second in rows])


def _line_list(lines: tuple[int, ...]) -> str:
    more = f" and {len(lines) - 20} more" if len(lines) > 20 else ""
    return f"line{'s' * (len(lines) > 1)} {', '.join(map(str, lines[:20]))}{more}"
