"""Texts and labels in memory, whatever they came from."""

import contextlib
import dataclasses
import functools
import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from cnntrans_tf.data.columns import Columns, parts
from cnntrans_tf.data.extra_columns import Encoding, ExtraColumn
from cnntrans_tf.data.labels import (
    Label,
    Labels,
    as_indicator,
    as_labels,
    as_list,
    as_tuples,
    class_numbers,
    guessed_task,
)
from cnntrans_tf.data.numbers import are_scores, as_number, decimal_point, read_numbers
from cnntrans_tf.data.opening import is_frame, open_frame, own_names
from cnntrans_tf.data.table import as_cell
from cnntrans_tf.errors import InputError, option
from cnntrans_tf.splits.near_copies import connected, copy_groups
from cnntrans_tf.tasks import MULTI_LABEL, SINGLE_LABEL
from cnntrans_tf.tasks.ordinal import ORDINAL
from cnntrans_tf.tasks.regression import REGRESSION, VALUE
from cnntrans_tf.tasks.task import UNSEEN, Task

Texts: TypeAlias = Any  # A list, an array or a pandas column or frame, of texts or of pairs.


@dataclasses.dataclass(frozen=True)
class Reading:
    """`unlabelled` counts the texts with no label, and `overruled` those that a later file wins."""

    format: str | None = None
    columns: Sequence[str] = ()
    guesses: Sequence[str] = ()
    unlabelled: int = 0
    overruled: int = 0


@dataclasses.dataclass(frozen=True)
class Examples:
    """Rows of one text or a pair, with labels or without.

    Attributes:
        labels: In the form of the `task`: one for each row, or a tuple.
        skipped: The numbers of the lines that were not used. `lines` has those of the rows.
        reading: What reading a table found out.
        splits: A data set's official validation and test rows.
        task_stated: Whether the user gave the task, which is otherwise guessed from the labels.
        matrix_classes: Where the labels came as a 0/1 matrix, its columns' names or places.
        other_cells: The rest of each row, if that was asked for.
        paths: What the rows were read from.
        extra: The cells of the extra columns, `[rows, columns]`. A model's `encoding` reads them.
    """

    texts: list[str]
    pairs: list[str] | None = None
    labels: np.ndarray | None = None
    columns: Columns = dataclasses.field(default_factory=Columns)
    source: str = "the data"
    skipped: tuple[int, ...] = ()
    groups: np.ndarray | None = None
    lines: np.ndarray | None = None
    reading: Reading = dataclasses.field(default_factory=Reading)
    splits: Mapping[str, "str | Examples"] = dataclasses.field(default_factory=dict)
    task: Task = SINGLE_LABEL
    task_stated: bool = False
    matrix_classes: tuple[Label, ...] | None = None
    weights: np.ndarray | None = None
    other_cells: np.ndarray | None = None
    paths: tuple[str, ...] = ()
    extra: np.ndarray | None = None
    encoding: Encoding = ()

    @classmethod
    def of_columns(cls, columns: Sequence[list[str]]) -> "Examples":
        """From what `text_columns` gives."""
        return cls(columns[0], columns[1] if len(columns) > 1 else None)

    def __len__(self) -> int:
        return len(self.texts)

    @property
    def text_columns(self) -> list[list[str]]:
        return [self.texts] if self.pairs is None else [self.texts, self.pairs]

    @property
    def are_empty(self) -> np.ndarray:
        """Marks the rows that have no text, and nothing in an extra column."""
        columns = [*self.text_columns, *([] if self.extra is None else self.extra.T)]
        return np.array([not "".join(row).strip() for row in zip(*columns, strict=True)], bool)

    @property
    def have_text(self) -> np.ndarray:
        return ~dataclasses.replace(self, extra=None).are_empty

    def with_encoding(self, encoding: Encoding | None = None) -> "Examples":
        """By default its own, or else one that is made from these rows."""
        if encoding is None and not self.encoding and self.extra is not None:
            encoding = tuple(map(ExtraColumn.of, parts(self.columns.extra), self.extra.T.tolist()))
        return self if encoding is None else dataclasses.replace(self, encoding=encoding)

    def extra_numbers(self) -> list[np.ndarray]:
        """For each column of its `encoding`, what that makes of the cells."""
        if self.encoding and (self.extra is None or self.extra.shape[1] != len(self.encoding)):
            names = ", ".join(repr(column.name) for column in self.encoding)
            raise InputError(f"The model also reads {names}. Give a table with those columns.")
        cells = zip(self.encoding, [] if self.extra is None else self.extra.T, strict=False)
        return [column.numbers(own, self.place) for column, own in cells]

    def place(self, row: int) -> str:
        return f"{self.source}, line {self.line(row)}"

    @functools.cached_property
    def keys(self) -> np.ndarray:
        """Each row's key: 32 hexadecimal digits that depend on its text alone."""
        rows = zip(*self.text_columns, strict=True)
        # UTF-8 never holds the byte 0xFF, so no two rows give the same bytes.
        joined = (b"\xff".join(map(encode_text, row)) for row in rows)
        digests = (hashlib.sha256(data).hexdigest()[:32] for data in joined)
        return np.fromiter(digests, "S32", len(self))

    @property
    def required_labels(self) -> np.ndarray:
        if not len(self):
            raise InputError(f"There are no rows in {self.source}. Give some labelled texts.")
        if self.labels is None:
            raise InputError(f"There are no labels in {self.source}. Give one for each text.")
        return self.labels

    def every_label(self) -> list[Label]:
        """The labels end to end, also where a row has several."""
        return self.task.flatten(self.required_labels)[1].tolist()

    def classes(self) -> tuple[Label, ...]:
        if not self.task.has_classes:
            return (VALUE,)
        classes = self.matrix_classes or tuple(sorted(set(self.every_label())))
        return _in_order(classes, self.columns, self.source) if self.task == ORDINAL else classes

    def relabelled(self, names: Mapping[Label, Label]) -> "Examples":
        """With each label that is among the keys replaced."""
        if self.task == MULTI_LABEL:
            labels = as_tuples([[names.get(x, x) for x in row] for row in self.required_labels])
        else:
            labels = as_labels([names.get(label, label) for label in self.every_label()])
        return dataclasses.replace(self, labels=labels)

    def targets(self, classes: Sequence[Label]) -> np.ndarray:
        """The labels as the task encodes them."""
        rows, labels = self.task.flatten(self.required_labels)
        if self.task.has_classes:
            labels = class_numbers(labels.tolist(), classes, self.columns.exact_labels)
        return self.task.encode(rows, labels, (len(self), len(classes)))

    @functools.cached_property
    def copy_keys(self) -> np.ndarray:
        """For each row, the lowest key among it and its near copies."""
        groups = copy_groups(self.text_columns)
        order = np.argsort(self.keys)
        lowest = order[np.unique(groups[order], return_index=True)[1]]
        return self.keys[lowest[groups]]

    @functools.cached_property
    def split_groups(self) -> np.ndarray:
        """A value for each row, shared where a chain of groups or near copies joins them."""
        return self.joined_by_group(self.copy_keys)

    def joined_by_group(self, keys: np.ndarray) -> np.ndarray:
        """A value for each row, shared where a chain of groups or equal `keys` joins them."""
        if self.groups is None:
            return keys
        texts = np.unique(keys, return_inverse=True)[1]
        rows = np.flatnonzero(self.groups != "")
        groups = len(self) + np.unique(self.groups[rows], return_inverse=True)[1]
        return connected(2 * len(self), texts[rows], groups)[texts]

    def named_texts(self, row: int) -> dict[str, str]:
        return dict(zip(("text", "text_pair"), (c[row] for c in self.text_columns), strict=False))

    def line(self, row: int) -> int:
        """Where a row is in its source, from 1."""
        return int(row + 1 if self.lines is None else self.lines[row])

    def with_groups(self, groups: ArrayLike | None) -> "Examples":
        """A row whose group is missing or empty is in none."""
        if groups is None:
            return self
        names = []
        for value in self._one_for_each(groups, "groups"):
            missing = not isinstance(value, str) and str(value) in ("None", "nan", "<NA>")
            names.append("" if missing else str(value).strip())
        return dataclasses.replace(self, groups=np.array(names, object))

    def with_weights(self, weights: ArrayLike | None) -> "Examples":
        """How much each row counts in training, beside the others."""
        if weights is None:
            return self
        given = [weights] * len(self) if np.isscalar(weights) else weights
        values = self._one_for_each(given, "weights")
        numbers = [as_weight(value, f"Row {row}") for row, value in enumerate(values)]
        return dataclasses.replace(self, weights=np.array(numbers))

    def _one_for_each(self, given: object, name: str) -> list[Any]:
        values = as_list(given, name)
        if len(values) != len(self):
            raise InputError(f"Received {len(self)} texts and {len(values)} {name}. Give one each.")
        return values

    def take(self, rows: Iterable[int]) -> "Examples":
        rows = list(rows)
        taken: dict[str, Any] = {
            name: values[rows] for name, values in self.arrays.items() if values is not None
        }
        texts = [self.texts[row] for row in rows]
        pairs = None if self.pairs is None else [self.pairs[row] for row in rows]
        return dataclasses.replace(self, texts=texts, pairs=pairs, splits={}, **taken)

    @property
    def arrays(self) -> dict[str, np.ndarray | None]:
        """The fields that have a value for each row, beside the texts."""
        names = ("labels", "groups", "lines", "weights", "other_cells", "extra")
        return {name: getattr(self, name) for name in names}


def _in_order(classes: Sequence[Label], columns: Columns, source: str) -> tuple[Label, ...]:
    """By the order that was given, or else as numbers."""
    order = parts(columns.order)
    if order:
        ranks = class_numbers(list(classes), order).astype(float)
        ranks[ranks == UNSEEN] = np.nan
    else:
        point = decimal_point(map(str, classes)) or ","
        ranks = np.array([as_number(str(name), point) for name in classes], float)
    if np.isnan(ranks).any():
        raise InputError(
            f"{source} has the label {classes[np.isnan(ranks).argmax()]!r}, which has no place in "
            f"an order. List all from the lowest, as in {option('order', 'low,medium,high')}."
        )
    return tuple(classes[place] for place in np.argsort(ranks))


def as_weight(value: Any, place: str) -> float:
    with contextlib.suppress(TypeError, ValueError):
        if 0 <= (weight := float(value)) < np.inf:
            return weight
    raise InputError(f"{place}: the weight is {value!r:.40}. Give a number from 0, such as 0.5.")


def encode_text(text: str) -> bytes:
    """UTF-8. JSON can hold half of a surrogate pair, which the tokeniser then removes."""
    return text.encode("utf-8", "surrogatepass")


def as_examples(texts: Texts, labels: Labels = None, task: Task | None = None) -> Examples:
    """Takes a list, array or pandas column of texts, or rows or a frame of one or two texts."""
    if isinstance(texts, Examples):
        examples = texts
    else:
        if is_frame(texts) and not hasattr(texts, "to_numpy"):
            texts = [list(row.values()) for _, row in open_frame(texts).read()]
        rows = [_as_row(row, index) for index, row in enumerate(as_list(texts, "texts"))]
        if uneven := [index for index, row in enumerate(rows) if len(row) != len(rows[0])]:
            raise InputError(
                f"Row 0 has {len(rows[0])} text(s), but row {uneven[0]} has "
                f"{len(rows[uneven[0]])}. Give one text in every row, or a pair in every row."
            )
        examples = Examples.of_columns([*map(list, zip(*rows, strict=True))] or [[]])
    if labels is None:
        return examples
    labels = list(labels) if isinstance(labels, Iterator) else labels
    matrix = as_indicator(labels)
    names = own_names(labels) if is_frame(labels) else None
    labels = as_labels(labels if matrix is None else matrix, task)
    if len(labels) != len(examples):
        raise InputError(
            f"Received {len(examples)} texts and {len(labels)} labels. Give one label for each "
            "row. Pairs go in as rows: list(zip(first_texts, second_texts))."
        )
    found = guessed_task(labels, task)
    if task == REGRESSION or (
        task is None and labels.dtype.kind == "f" and are_scores(labels.tolist())
    ):
        found = REGRESSION
        labels = read_numbers(labels.tolist(), "Row {}".format)
    examples = dataclasses.replace(examples, labels=labels, task=found, task_stated=bool(task))
    if matrix is None:
        return examples
    classes: tuple[Label, ...] = tuple(names) if names else tuple(range(matrix.shape[1]))
    examples = examples.relabelled(dict(enumerate(classes)))
    return dataclasses.replace(examples, matrix_classes=classes)


def _as_row(row: object, index: int) -> list[str]:
    parts = as_cell(row) if isinstance(row, list | tuple | np.ndarray) else [as_cell(row)]
    if len(parts) not in (1, 2):
        raise InputError(
            f"Row {index} has {len(parts)} values. Give one text or a pair in each row; from a "
            "table, select the text columns."
        )
    for part in parts:
        if not isinstance(part, str):
            raise InputError(
                f"Row {index} holds {part!r:.60}, not a text. Convert it to a string, or leave "
                "the row out."
            )
    return list(map(str, parts))
