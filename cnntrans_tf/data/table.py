"""Rows with named cells, read from their source as they are needed."""

import collections
import dataclasses
import functools
import itertools
import json
import logging
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from cnntrans_tf.errors import InputError
from cnntrans_tf.runtime.progress import log

if TYPE_CHECKING:
    import pyarrow

Row = dict[str, Any]
SAMPLE_ROWS = 2000
_NESTED_ROWS = 200
_NESTED_FIELDS = 10_000


class Number(str):
    """A number as it was spelt: the label `1.10` is not `1.1`."""


class Guesses(list[str]):
    """Each guess is logged once, however often its source is read."""

    def __init__(self, source: str) -> None:
        super().__init__()
        self.source = source

    def report(self, guess: str, level: int = logging.WARNING) -> None:
        if guess not in self:
            self.append(guess)
            log.log(level, "%s: %s", self.source, guess)


@dataclasses.dataclass(frozen=True)
class Table:
    """`read()` starts at the first row, and gives each with its number, which counts `unit`s.

    Attributes:
        named: Whether the columns' names are the source's, and not made from their places.
        typed: Whether the cells are Python's values, whose labels are taken as they are.
        release: Set for a pipe, which can be read again only until this is called.
        roles: The columns that the source itself marks as a `text` or a `label`.
        bookkeeping: Columns that are never guessed to be either.
        label_separator: The mark that the source is known to join labels with.
        splits: The sources of a data set's other official splits, by their use.
        schema: The Arrow types of a Parquet file.
        names: What to call each row in a message, where its number would not help.
    """

    guesses: Guesses
    format: str
    columns: list[str]
    read: Callable[[], Iterator[tuple[int, Row]]]
    unit: str = "line"
    named: bool = True
    typed: bool = False
    release: Callable[[], None] | None = None
    roles: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)
    bookkeeping: Sequence[str] = ()
    label_separator: str | None = None
    splits: Mapping[str, str] = dataclasses.field(default_factory=dict)
    schema: "Iterable[pyarrow.Field]" = ()
    names: Sequence[str] = ()

    @classmethod
    def of(cls, source: str, kind: str, columns: list[str], rows: list[Row]) -> Self:
        """Rows that are in memory already."""
        return cls(Guesses(source), kind, columns, lambda: enumerate(rows, 1), "row", typed=True)

    @classmethod
    def of_cells(cls, names: list[str], rows: Iterable[Iterable[Any]]) -> Self:
        """A frame's rows."""
        names = distinct_names(names)
        return cls.of("the frame", "frame", names, [dict(zip(names, r, strict=True)) for r in rows])

    @classmethod
    def of_texts(cls, *columns: Sequence[str]) -> Self:
        """One column of texts, or the two of pairs."""
        table = cls.of_cells(["text", "text_pair"][: len(columns)], zip(*columns, strict=True))
        return table if len(columns) == 2 else dataclasses.replace(table, roles={"text": ["text"]})

    def mapped(self, change: Callable[[Row], Row] = dict, **fields: Any) -> Self:
        """A table with each row changed, and with other `fields`."""

        def read() -> Iterator[tuple[int, Row]]:
            return ((number, change(row)) for number, row in self.read())

        return dataclasses.replace(self, read=read, **fields)

    def make_room(self, added: Iterable[str]) -> dict[str, str]:
        """For each column that is to be added, what one of that name is called instead."""
        moved = {}
        for name in added:
            moved[name] = f"input_{name}"
            while moved[name] in self.columns:
                moved[name] = f"input_{moved[name]}"
            if name in self.columns:
                log.warning("The input's column %r is kept as %r.", name, moved[name])
        return moved

    def scan(self) -> Iterator[tuple[int, Row]]:
        """Every row, or a pipe's first ones."""
        return itertools.islice(self.read(), SAMPLE_ROWS if self.release else None)

    @property
    def source(self) -> str:
        return self.guesses.source

    @functools.cached_property
    def sample(self) -> list[Row]:
        """Rows from all over the table, which may be sorted. Of a pipe, the first ones."""
        rows: list[Row] = []
        stride = 1
        for place, (_, row) in enumerate(self.scan()):
            if place % stride == 0:
                rows.append(row)
            if len(rows) == 2 * SAMPLE_ROWS:
                rows = rows[::2]
                stride = 2 * stride
        return rows

    @functools.cached_property
    def fields(self) -> list[str]:
        """The columns, and the fields of the objects in them, such as `meta.source`."""
        nested = (name for row in self.sample[:_NESTED_ROWS] for name in _nested_names(row))
        return list(dict.fromkeys([*self.columns, *itertools.islice(nested, _NESTED_FIELDS)]))

    def values(self, column: str) -> list[str]:
        """Those in the sample that are not blank."""
        return [text for row in self.sample if (text := as_text(cell(row, column)).strip())]

    def stream(self) -> Iterator[tuple[int, Row]]:
        """`read`, for the last time."""
        if self.release:
            self.release()
        return self.read()

    def place(self, number: int) -> str:
        return f"{self.source}, {self.places([number])}"

    def places(self, numbers: Sequence[int], count: int | None = None) -> str:
        names = [self.names[number - 1] for number in numbers] if self.names else numbers
        return list_places(self.unit, names, count)


def cell(row: Row, name: str) -> Any:
    """
    >>> cell({"meta": {"team": "a"}}, "meta.team"), cell({"meta": None}, "meta.team")
    ('a', None)
    """
    if name in row:
        return row[name]
    outer, _, inner = name.partition(".")
    return cell(row[outer], inner) if isinstance(row.get(outer), dict) else None


def _nested_names(row: Row) -> Iterator[str]:
    for outer, value in row.items():
        if isinstance(value, dict):
            yield from (f"{outer}.{inner}" for inner in [*value, *_nested_names(value)])


def placed_name(place: int) -> str:
    """For a column with no name of its own."""
    return f"column {place + 1}"


def distinct_names(names: list[str]) -> list[str]:
    """
    >>> distinct_names(["id", "Tag", "Tag", "", ""])
    ['id', 'Tag (column 2)', 'Tag (column 3)', 'column 4', 'column 5']
    """
    counts = collections.Counter(names)
    placed = [
        f"{name} ({placed_name(n)})" if name else placed_name(n) for n, name in enumerate(names)
    ]
    return [name if counts[name] == 1 else other for name, other in zip(names, placed, strict=True)]


def as_cell(value: Any) -> Any:
    """A value of NumPy's or TensorFlow's as a plain one."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple | set):
        return list(map(as_cell, value))
    try:
        return value.decode() if isinstance(value, bytes) else value
    except UnicodeDecodeError as error:
        raise InputError(f"{value!r:.60} is not UTF-8. Decode the texts first.") from error


def class_name(number: Any, names: Sequence[str]) -> object:
    """For a data set's class number, or a list of them. Any other, such as -1, is no label."""
    if isinstance(number, list):
        return [class_name(item, names) for item in number]
    return None if number is None or not 0 <= number < len(names) else names[number]


def as_text(value: object) -> str:
    """A cell as text, and '' for a missing one."""
    if isinstance(value, str):
        return str(value)
    if value is None or value != value:
        return ""
    return as_json(value) if isinstance(value, bool | list | dict) else str(value)


def as_json(value: object) -> str:
    if isinstance(value, Number) and not re.match(r"-?0\d", value):  # JSON has no 007.
        return str(value)
    if isinstance(value, dict):
        pairs = (f"{as_json(str(key))}: {as_json(item)}" for key, item in value.items())
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(as_json, value)) + "]"
    return json.dumps(None if value != value else value, ensure_ascii=False, default=str)


def list_places(unit: str, places: Sequence[int | str], count: int | None = None) -> str:
    """The first places of `count`, for a message.

    >>> list_places("line", [4, 5]), list_places("row", [7], count=30)
    ('lines 4, 5', 'rows 7 and 29 more')
    """
    count = count or len(places)
    shown = places[:20]
    more = f" and {count - len(shown):,} more" if count > len(shown) else ""
    return f"{unit}{'s' if count > 1 else ''} {', '.join(map(str, shown))}{more}"


def empty_error(source: str) -> InputError:
    return InputError(f"{source} is empty. It needs one row for each text.")
