"""The one path from a source to `Examples`."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np

from cnntrans_tf.data.columns import expected_names, find_columns, has_label_name
from cnntrans_tf.data.dialect import Dialect
from cnntrans_tf.data.examples import Columns, Examples, as_examples, as_labels, has_tuples, parts
from cnntrans_tf.data.formats.in_memory import is_dataset
from cnntrans_tf.data.label_cells import read_labels
from cnntrans_tf.data.labels import report_odd_labels
from cnntrans_tf.data.opening import is_source, open_table
from cnntrans_tf.data.table import Row, Table, as_text
from cnntrans_tf.errors import InputError
from cnntrans_tf.progress import log


def load_examples(
    data: Any, labels: Any = None, columns: Columns | None = None, need_labels: bool | None = True
) -> Examples:
    """A source with its own labels, if there are no `labels`. Otherwise texts."""
    if labels is None and is_source(data):
        return read_examples(data, columns, need_labels=need_labels)
    if is_dataset(data) or (is_source(data) and columns):
        return as_examples(read_texts(data, columns), labels)
    return as_examples(data, labels)


def load_labelled(
    data: Any, preferred: Columns, use: str = "test", dialect: Dialect | None = None
) -> Examples:
    """`(texts, labels)`, or a labelled source read by the `preferred` columns if it has them."""
    if isinstance(data, Examples):
        return data
    if is_source(data):
        return read_examples(data, preferred=preferred, dialect=dialect, use=use)
    if isinstance(data, tuple | list) and len(data) == 2:
        return as_examples(*data)
    raise InputError("Give texts with their labels, as (texts, labels) or as a labelled file.")


def with_held_out(
    train: Examples, validation: Any, test: Any, dialect: Dialect | None = None
) -> tuple[Examples, dict[str, Examples]]:
    """The rows given for `validation` and `test`, or else the data set's official ones."""
    given = {"validation": validation, "test": test}
    sources = {**train.splits, **{use: data for use, data in given.items() if data is not None}}
    held = {u: load_labelled(sources[u], train.columns, u, dialect) for u in given if u in sources}
    return dataclasses.replace(train, splits={}) if train.splits else train, held


def read_examples(
    data: Any,
    columns: Columns | None = None,
    preferred: Columns | None = None,
    need_labels: bool | None = True,
    dialect: Dialect | None = None,
    use: str = "train",
) -> Examples:
    """A source's usable rows. Those with no text or no label are skipped, and reported.

    Args:
        data: A file, a folder, `-`, `tfds:NAME`, a pandas frame or a `tf.data` data set.
        columns: Those that should not be guessed.
        preferred: A model's training columns, which are taken where the source has them.
        need_labels: If False, labels are not read. If None, a frame or data set may lack them.
        dialect: What should not be guessed about a file.
        use: Picks a TFDS split: `train`, `validation` or `test`.
    """
    table = open_table(data, dialect, expected_names(columns, preferred), use)
    if need_labels is None and table.typed and not (has_label_name(table) or columns):
        return as_examples(data) if table.format == "frame" else read_texts(data)
    columns = find_columns(table, columns or Columns(), preferred, need_labels is not False)
    cells, skipped, empty = _Cells(table, columns), [], 0
    for number, row in table.stream():
        if cells.add(number, row, usable_only=True):
            continue
        if any(as_text(value).strip() for value in row.values()):
            skipped.append(number)
        else:
            empty += 1
    wanted = f"a text in {columns.text!r}"
    wanted += f" and a label in {columns.label!r}" * (columns.label is not None)
    if not cells.numbers:
        problem = f"has no row with {wanted}" if skipped else "is empty below its header"
        raise InputError(
            f"{table.source} {problem}. Add some, or name other columns with --text and --label."
        )
    if skipped:
        log.warning(
            "%s: skipped %d row(s) without %s, on %s.",
            *(table.source, len(skipped), wanted, table.places(skipped)),
        )
    if empty:
        log.info("%s: passed over %d empty row(s).", table.source, empty)
    facts = {"format": table.format, "columns": table.columns, "guesses": list(table.guesses)}
    examples = dataclasses.replace(
        cells.examples(), skipped=tuple(skipped), facts=facts, splits=table.splits
    )
    if columns.label is None:
        return examples
    names = _labels(table, cells.labels, columns.multi_label)
    if preferred is None:
        report_odd_labels(names, table.source, columns.label)
    columns = dataclasses.replace(columns, multi_label=has_tuples(names))
    return dataclasses.replace(examples, labels=names, columns=columns)


def read_texts(
    data: Any, columns: Columns | None = None, preferred: Columns | None = None
) -> Examples:
    """Every row's text, in order and without labels."""
    table = open_table(data, None, expected_names(columns, preferred), "predict")
    return texts_of(
        table, find_columns(table, columns or Columns(), preferred, False), table.stream()
    )


def texts_of(table: Table, columns: Columns, rows: Iterable[tuple[int, Row]]) -> Examples:
    cells = _Cells(table, columns)
    for number, row in rows:
        cells.add(number, row)
    return cells.examples()


def _labels(table: Table, cells: list[Any], multi_label: bool | None) -> np.ndarray:
    if table.typed and not (multi_label and isinstance(cells[0], str)):
        single = not multi_label and all(isinstance(c, list) and len(c) == 1 for c in cells)
        names = as_labels([cell[0] for cell in cells] if single else cells)
    else:
        names = read_labels(cells, multi_label, table.source)
    if set(names) <= {"-1", "-1.0", -1}:
        raise InputError(
            f"Every label in {table.source} is -1, the mark of an unlabelled split. "
            "It can be given to predict, but training and scoring need real labels."
        )
    return names


class _Cells:
    """Collects the chosen columns, and lets the rest of each row go."""

    def __init__(self, table: Table, columns: Columns) -> None:
        self.table, self.columns = table, columns
        self.first, self.second = parts(columns.text), parts(columns.text_pair)
        self.numbers: list[int] = []
        self.texts: list[str] = []
        self.pairs: list[str] = []
        self.labels: list[Any] = []
        self.groups: list[str] = []

    def add(self, number: int, row: Row, usable_only: bool = False) -> bool:
        """A pair with one of its texts is usable. A header that comes again is not."""
        text, name = self._text(number, row, self.first), self.columns.label
        pair = self._text(number, row, self.second) if self.second else ""
        if usable_only and not (text.strip() or pair.strip()):
            return False
        if name is not None:
            label = row.get(name)
            for item in label if isinstance(label, list) else [label]:
                self._check(number, name, item)
            if not as_text(label).strip() or (label == name and text.endswith(self.first[-1])):
                return False
            self.labels.append(label)
        self.numbers.append(number)
        self.texts.append(text)
        self.pairs.append(pair)
        if self.columns.group is not None:
            self.groups.append(self._text(number, row, (self.columns.group,)))
        return True

    def examples(self) -> Examples:
        pairs, lines = self.pairs if self.second else None, np.array(self.numbers, int)
        examples = Examples(self.texts, pairs, None, self.columns, self.table.source, lines=lines)
        return examples.with_groups(None if self.columns.group is None else self.groups)

    def _text(self, number: int, row: Row, names: tuple[str, ...]) -> str:
        if len(names) == 1 and type(text := row.get(names[0])) is str:
            return text
        for name in names:
            self._check(number, name, row.get(name))
        return " ".join(text for name in names if (text := as_text(row.get(name))))

    def _check(self, number: int, name: str, value: Any) -> None:
        if isinstance(value, list | dict | bytes):
            kind = "bytes that are not UTF-8" if isinstance(value, bytes) else "a list or an object"
            raise InputError(
                f"{self.table.source}, {self.table.places([number])}: {name!r} holds {kind}. "
                "Give each row one plain value there, or name another column."
            )
