"""Rows with named cells, read from their source as they are needed."""

import dataclasses
import functools
import itertools
import json
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from cnntrans_tf.data.examples import Columns
from cnntrans_tf.progress import log

Row = dict[str, Any]
SAMPLE_ROWS = 2000


class Number(str):
    """A number as it was spelt: the label `1.10` is not `1.1`."""


class Guesses(list[str]):
    """What was guessed about one source. Each guess is logged once, however often it is read."""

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
        roles: The columns that the source itself marks as the text and the label.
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
    roles: Columns | None = None
    splits: Mapping[str, str] = dataclasses.field(default_factory=dict)
    schema: Any = None
    names: Sequence[str] = ()

    @classmethod
    def of(
        cls, source: str, kind: str, columns: list[str], rows: list[Row], **more: Any
    ) -> "Table":
        return cls(Guesses(source), kind, columns, lambda: enumerate(rows, 1), "row", **more)

    @property
    def source(self) -> str:
        return self.guesses.source

    @functools.cached_property
    def sample(self) -> list[Row]:
        """Rows from all over the table, which may be sorted. Of a pipe, the first ones."""
        rows: list[Row] = []
        stride = 1
        scanned = itertools.islice(self.read(), SAMPLE_ROWS if self.release else None)
        for place, (_, row) in enumerate(scanned):
            if place % stride == 0:
                rows.append(row)
            if len(rows) == 2 * SAMPLE_ROWS:
                rows, stride = rows[::2], 2 * stride
        return rows

    def stream(self) -> Iterator[tuple[int, Row]]:
        """`read`, for the last time."""
        if self.release:
            self.release()
        return self.read()

    def places(self, numbers: Sequence[int], count: int | None = None) -> str:
        names = [self.names[number - 1] for number in numbers] if self.names else numbers
        return list_places(self.unit, names, count)


def list_places(unit: str, places: Sequence[Any], count: int | None = None) -> str:
    """The first places of `count`, for a message.

    >>> list_places("line", [4, 5]), list_places("row", [7], count=30)
    ('lines 4, 5', 'rows 7 and 29 more')
    """
    count, shown = count or len(places), places[:20]
    more = f" and {count - len(shown):,} more" if count > len(shown) else ""
    return f"{unit}{'s' * (count > 1)} {', '.join(map(str, shown))}{more}"


def as_text(value: Any) -> str:
    """A cell as text, and '' for a missing one."""
    if isinstance(value, str):
        return str(value)
    if value is None or value != value:
        return ""
    return as_json(value) if isinstance(value, bool | list | dict) else str(value)


def as_json(value: Any) -> str:
    if isinstance(value, Number):
        return str(value)
    if isinstance(value, dict):
        pairs = (f"{as_json(str(key))}: {as_json(item)}" for key, item in value.items())
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(as_json, value)) + "]"
    return json.dumps(None if value != value else value, ensure_ascii=False, default=str)
