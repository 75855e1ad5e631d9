"""From rows of cells to a table: finding the title, the header, or that there is none."""

import collections
import dataclasses
import itertools
import re
from collections.abc import Callable, Iterator, Sequence, Set
from typing import Any

from cnntrans_tf.data import limits
from cnntrans_tf.data.column_guesses import KNOWN, is_number, is_prose, repeats, simple
from cnntrans_tf.data.table import (
    Guesses,
    Row,
    Table,
    as_text,
    distinct_names,
    empty_error,
    list_places,
    placed_name,
)
from cnntrans_tf.errors import InputError, option

Record = tuple[int, list[str]]  # A line's number and its cells.
HEAD_RECORDS = 300
_MAX_TITLES = 20
# What Qualtrics and SurveyMonkey write in the further rows of their headers.
_SURVEY_CELL = re.compile(r'\{"ImportId".*|Response ?ID|Open-Ended Response')


@dataclasses.dataclass(frozen=True)
class Layout:
    """`line` has the header, or else the first row. `header` is None where that is unclear.

    `known` counts the header's usual or expected names, up to two. `subheaders` are the lines on
    which it goes on.
    """

    line: int
    cells: list[str]
    header: bool | None
    known: int
    titles: list[int]
    body: list[list[str]]
    subheaders: Sequence[int] = ()

    @property
    def width(self) -> int:
        return len(self.cells)

    def fit(self, cells: list[Any]) -> list[Any] | None:
        """The cells, if only empty or unnamed ones at the end keep them from the right width."""
        if len(cells) == self.width:
            return cells
        surplus = cells[self.width :] or self.cells[len(cells) :]
        if any(as_text(cell).strip() for cell in surplus):
            return None
        return [*cells, *[""] * self.width][: self.width]


def find_layout(records: Sequence[Record], header: bool | None, expected: Set[str]) -> Layout:
    """`records` are a table's first ones. `expected` are simple names that a header may have."""
    filled = [
        (line, [c.lstrip("\ufeff").strip() for c in cells])
        for line, cells in records
        if "".join(cells).strip()
    ]
    if not filled:
        return Layout(0, [], False, 0, [], [])
    lines, rows = zip(*filled, strict=True)
    width = collections.Counter(map(len, rows[1:] or rows)).most_common(1)[0][0]
    counts = [_known_names(rows, n, width, expected) for n in range(len(rows))[:_MAX_TITLES]]
    is_refused = header is False
    known = 0 if is_refused else max(counts)
    if known:
        start = counts.index(known)
        header = True
    else:
        start = next((n for n, row in enumerate(rows) if not _is_title(row, width)), 0)
        if header is None:
            header = _is_header(rows[start], [r for r in rows[start + 1 :] if len(r) == width])
        if header is False or start >= _MAX_TITLES:  # A title's padding may be a missing label.
            start = next(n for n, row in enumerate(rows) if len(row) >= width or n >= _MAX_TITLES)
    below = range(start + 1, min(start + 3, len(rows)))
    end = max((n for n in below if any(map(_SURVEY_CELL.fullmatch, rows[n]))), default=start)
    if end > start and not is_refused:
        header = True
    cells = rows[start]
    body = list(rows[end + 1 if header else start :])
    if header and _has_row_names(cells, body):
        cells = ["", *cells]
    subheaders = lines[start + 1 : end + 1] if header else ()
    return Layout(lines[start], cells, header, known, list(lines[:start]), body, subheaders)


def grid_table(
    guesses: Guesses,
    kind: str,
    layout: Layout,
    records: Callable[[], Iterator[tuple[int, list[Any]]]],
    unit: str = "line",
    advice: str = "",
    release: Callable[[], None] | None = None,
) -> Table:
    """`advice` is for a row that does not fit."""
    source = guesses.source
    names = _names(guesses, layout, unit)

    def read() -> Iterator[tuple[int, Row]]:
        first = max([layout.line, *layout.subheaders]) + 1 if layout.header else layout.line
        for line, cells in itertools.dropwhile(lambda record: record[0] < first, records()):
            if len(cells) != len(names):
                # In a table of one column, a blank line is a row whose text is empty.
                if len(names) > 1 and not any(as_text(cell).strip() for cell in cells):
                    continue
                if (fitted := layout.fit(cells)) is None:
                    raise InputError(
                        f"{source}, {unit} {line}: {len(cells)} field(s), but {unit} "
                        f"{layout.line} has {len(names)}. {advice}".strip()
                    )
                cells = fitted
            yield line, dict(zip(names, cells, strict=True))

    return Table(guesses, kind, names, read, unit, bool(layout.header), release=release)


def _names(guesses: Guesses, layout: Layout, unit: str) -> list[str]:
    place = f"{guesses.source}, {unit} {layout.line}"
    if not layout.cells:
        raise empty_error(guesses.source)
    limits.check_width(layout.width, guesses.source)
    if layout.header is None:
        raise InputError(
            f"{place}: cannot tell whether {', '.join(layout.cells)!r:.80} is a header or a row. "
            f"Say which with {option('header')} or {option('no_header')}."
        )
    if layout.titles:
        guesses.report(f"skipped a title on {list_places(unit, layout.titles)}.")
    if not layout.header:
        guesses.report(
            f"no header, so {unit} {layout.line} is a row. {option('header')} says otherwise."
        )
        return [placed_name(number) for number in range(layout.width)]
    if not layout.known:
        guesses.report(
            f"taking {unit} {layout.line} as the header. {option('no_header')} says otherwise."
        )
    if layout.subheaders:
        guesses.report(f"skipped a survey's header on {list_places(unit, layout.subheaders)}.")
    return distinct_names(layout.cells)


def _is_title(cells: list[str], width: int) -> bool:
    return width > 1 and (len(cells) < width or not any(cells[1:]))


def _known_names(rows: Sequence[list[str]], place: int, width: int, expected: Set[str]) -> int:
    """A cell that recurs below is a label. One name alone counts only under plain titles."""
    cells = rows[place]
    others = [row for row in rows[place + 1 :] if row != cells]
    count = sum(
        not any(row[column : column + 1] == [cell] for row in others)
        for column, cell in enumerate(cells[:100])
        if simple(cell) in KNOWN or simple(cell) in expected
    )
    # Or a label such as "question" further down would make the rows above it a title.
    alone = all(_is_title(row, len(cells)) for row in rows[:place])
    alone &= not any(cell in row for cell in cells if cell for row in rows[:place])
    return min(count, 2) if count > 1 or (alone and len(cells) >= min(2, width)) else 0


def _is_header(cells: list[str], body: list[list[str]]) -> bool | None:
    """Each column votes on whether its first cell is one of its values."""
    numbers = [cell for cell in cells if cell]
    if len(numbers) > 1 and numbers == [str(number) for number in range(len(numbers))]:
        return True  # What pandas calls columns with no names.
    votes = 0
    for cell, column in zip(cells[:100], zip(*body, strict=True), strict=False):
        values = [value.casefold() for value in column if value]
        if not values:
            continue
        if all(map(is_number, values)):
            if cell:
                votes += -1 if is_number(cell) else 2
            elif not repeats(values):  # An index with no name.
                votes += 1
        elif cell.casefold() in values:
            votes -= 2
        elif cell and repeats(values):
            votes += 1 if 1 in collections.Counter(values).values() else 2
        elif is_prose(values):
            short = len(cell) < min(map(len, values)) and len(cell.split()) < 3
            votes += 1 if short else -[is_prose([cell]), len(cell.split()) > 3].count(True)
    if not body and any(len(cell.split()) > 3 for cell in cells):
        return False
    # In a lone column, a short first text looks just like a name.
    return None if votes == 0 or (votes > 0 and len(cells) == 1) else votes > 0


def _has_row_names(header: list[str], body: list[list[str]]) -> bool:
    """R writes each row's number with no name above it."""
    numbered = all(len(row) == len(header) + 1 and row[0].isdecimal() for row in body)
    return numbered and len({row[0] for row in body}) == len(body) > 1
