"""CSV and TSV. A row that does not fit the table is an error, never a guess."""

import collections
import csv
import dataclasses
import itertools
import logging
import re
from collections.abc import Iterable, Iterator, Set

from cnntrans_tf.data import formulas, limits
from cnntrans_tf.data.column_names import is_prose, repeats
from cnntrans_tf.data.content import Content
from cnntrans_tf.data.dialect import Dialect
from cnntrans_tf.data.formats.grid import HEAD_RECORDS, Layout, Record, find_layout, grid_table
from cnntrans_tf.data.guesses import list_places
from cnntrans_tf.data.table import SAMPLE_ROWS, Table
from cnntrans_tf.errors import InputError

SEPARATORS = {"csv": ",", "tsv": "\t"}
_CANDIDATES = "\t,;|"
_NONE = "\ud800"  # The separator of a lone column. No decoded text holds it.
_HEAD_CHARACTERS = 1_000_000
_QUOTED = re.compile(r'"[^"]*+(?:""[^"]*+)*+"')
_ADVICE = (
    "Put double quotes around a text that holds the separator, a quote or a line break, and "
    "double each quote inside it. See also --separator and --quotes."
)


@dataclasses.dataclass(frozen=True)
class _Reading:
    """The start of a file, split at one separator. `spaced` says that a space follows each."""

    separator: str
    layout: Layout
    spaced: bool

    @property
    def regular(self) -> bool:
        fitting = sum(self.layout.fit(row) is not None for row in self.layout.body)
        return fitting >= 0.9 * len(self.layout.body)

    @property
    def labels(self) -> dict[int, set[str]]:
        """The values of the columns that look like labels."""
        rows = [row for row in self.layout.body if len(row) == self.layout.width]
        columns = enumerate(itertools.islice(zip(*rows, strict=True), 100))
        return {n: set(v) - {""} for n, v in columns if repeats(v) and not is_prose(v)}


def is_table(head: list[str], dialect: Dialect, expected: Set[str]) -> bool:
    """Whether the first lines of a file of unknown format split into columns."""
    reading = _choose(head, dialect, expected)
    return reading.separator != _NONE or bool(reading.layout.known or dialect.header)


def open_delimited(content: Content, dialect: Dialect, expected: Set[str]) -> Table:
    head, kind = head_lines(content), dialect.format
    reading = _choose(head, dialect, expected)
    separator, layout = reading.separator, reading.layout
    if kind is None and separator == _NONE and layout.known:
        content.guesses.report(f"taking {layout.cells[0]!r} as a header. --format lines says not.")
    if not dialect.separator and separator not in (SEPARATORS.get(kind or ""), _NONE):
        content.guesses.report(f"the separator is {separator!r}.", logging.INFO)
    kind = "tsv" if separator == "\t" or (separator == _NONE and kind == "tsv") else "csv"
    quoted = dialect.quotes != "literal"
    if kind == "tsv" and not dialect.quotes:
        lines = itertools.islice(content.lines(), SAMPLE_ROWS if content.release else None)
        lines = itertools.islice(lines, max(0, layout.line - 1), None)
        quoted, spans = _writer_quoted(lines, layout)
        if spans and not quoted:
            content.guesses.report(
                f"a quote opens on {list_places('line', spans)} and one closes further down. They "
                "are read as plain characters. --quotes standard makes one text of such lines."
            )
        reading = _read_head(head, separator, quoted, dialect.header, expected)
        layout = reading.layout
    labels = {} if dialect.quotes else reading.labels
    if is_ours := formulas.may_be_escaped(layout.cells):
        layout = dataclasses.replace(layout, cells=list(map(formulas.unescaped, layout.cells)))

    def records() -> Iterator[Record]:
        splitter = _Splitter(separator, quoted, reading.spaced, layout, content.source)
        for line, cells, lines in splitter.split(content.lines()):
            if len(lines) > 1 and _are_rows(lines, separator, layout, labels):
                raise InputError(
                    f"{content.source}, line {line}: a quote joins {len(lines)} lines that each "
                    "look like a row. Use --quotes literal if they are rows, or --quotes standard "
                    "if they are one text."
                )
            yield line, list(map(formulas.unescaped, cells)) if is_ours else cells
        if splitter.strays:
            where = list_places("line", splitter.strays)
            content.guesses.report(f"kept stray quotes as part of the text, on {where}.")

    return grid_table(content.guesses, kind, layout, records, "line", _ADVICE, content.release)


def head_lines(content: Content) -> list[str]:
    lines, size, filled = [], 0, 0
    for line in content.lines():
        lines.append(line)
        size += len(line)
        if not line.isspace():
            filled += 1
        if filled == HEAD_RECORDS or (size > _HEAD_CHARACTERS and filled not in (1, 2)):
            break
    return lines


def _choose(head: list[str], dialect: Dialect, expected: Set[str]) -> _Reading:
    csv.field_size_limit(max(csv.field_size_limit(), 2 * limits.MAX_FIELD))
    kind = dialect.format

    def read(mark: str) -> _Reading:
        quoted = dialect.quotes != "literal"
        ways = [quoted, False] if "\t" in (mark, named) and not dialect.quotes else [quoted]
        found = [_read_head(head, mark, way, dialect.header, expected) for way in ways]
        return max(found, key=lambda reading: reading.regular)

    named = SEPARATORS.get(kind or "", "")
    if dialect.separator:
        return read(dialect.separator)
    marks = [m for m in dict.fromkeys(named + _CANDIDATES) if any(m in line for line in head)]
    readings = [reading for reading in map(read, marks) if reading.layout.width > 1]
    best = max(readings, key=_merit, default=None)
    lone = read(_NONE)
    if best and best.layout.known:
        # In plain lines, one such as "message, please" is no header.
        sure = best.regular and not (best.spaced and best.layout.titles) and best.layout.body
        if kind or sure or best.layout.known > 1:
            return best
    if lone.layout.known:
        return lone
    if best and best.regular and not best.layout.titles[5:]:
        plain = not best.spaced and len(best.layout.body) > 1
        if best.separator == "\t" or plain or (kind and (best.labels or best.layout.header)):
            return best
    if kind and best and best.separator == named and not best.spaced:
        return best  # Its rows that do not fit will be named.
    return lone


def _merit(reading: _Reading) -> tuple[int, ...]:
    tab = reading.separator == "\t"
    return reading.layout.known, reading.regular, tab, bool(reading.labels), not reading.spaced


def _read_head(
    head: list[str], separator: str, quoted: bool, header: bool | None, expected: Set[str]
) -> _Reading:
    def split(spaced: bool) -> list[Record]:
        return [record[:2] for record in _Splitter(separator, quoted, spaced).split(head)]

    records = split(False)
    later = [cell for _, cells in records for cell in cells[1:100] if cell]
    spaced = sum(cell[0] == " " for cell in later) > 0.8 * len(later)
    layout = find_layout(split(True) if spaced else records, header, expected)
    return _Reading(separator, layout, spaced)


def _writer_quoted(lines: Iterable[str], layout: Layout) -> tuple[bool, list[int]]:
    """In most TSV files a quote is a plain character, but spreadsheets and pandas quote.

    It also gives the lines on which a quoted text of several lines might start.
    """
    opened, spans = 0, []
    wrapped, telling, needless, any_quote, misfit = True, False, False, False, False
    for number, line in enumerate(lines):
        if '"' not in line and line.count("\t") + 1 == layout.width:
            continue
        cells = line.rstrip("\r\n").split("\t")
        misfit |= bool(line.strip()) and layout.fit(cells) is None
        for cell in (cell for cell in cells if '"' in cell):
            any_quote |= cell[0] == '"'
            # A quoting writer wraps every cell that holds a quote, and doubles that quote.
            wrapped &= bool(_QUOTED.fullmatch(cell))
            telling |= '""' in cell[1:-1] or (number == 0 and bool(layout.header))
            needless |= "," not in cell and "\r" not in cell
            if cell.count('"') % 2:
                closes = bool(opened) and cell[-1] == '"'
                if closes:
                    spans.append(opened)
                opened = layout.line + number if cell[0] == '"' and not closes else 0
        telling |= len(cells) > 1 and all(cell[:1] == '"' for cell in cells)
        # In a lone column, only an open quote shows that a text goes on.
        misfit |= layout.width == layout.known == 1 and line[0] == '"' and line.count('"') % 2 == 1
    return any_quote and (misfit or (wrapped and (telling or not needless))), spans


def _are_rows(
    lines: list[str], separator: str, layout: Layout, labels: dict[int, set[str]]
) -> bool:
    """Whether every line has a label in its place, so that two stray quotes may have met."""
    for column, known in labels.items():
        if column not in (0, layout.width - 1):
            continue
        cells = (line.split(separator) for line in lines if line.strip())
        end = -1 if column else 0
        if all(len(row) > 1 and row[end].strip().strip('"') in known for row in cells):
            return True
    return False


@dataclasses.dataclass
class _Splitter:
    """Splits by the standard, and where that fails on a line, takes its odd quotes as text."""

    separator: str
    quoted: bool
    spaced: bool
    layout: Layout | None = None
    source: str = ""
    strays: list[int] = dataclasses.field(default_factory=list)

    def split(self, text: Iterable[str]) -> Iterator[tuple[int, list[str], list[str]]]:
        """Each record's first line's number, its cells and its lines."""
        rest, number = iter(text), 1
        returned: collections.deque[str] = collections.deque()

        def take(lines: list[str]) -> Iterator[str]:
            size = 0
            while size <= limits.MAX_FIELD:
                yield lines[-1]
                size += len(lines[-1])
                if not (line := returned.popleft() if returned else next(rest, "")):
                    return
                lines.append(line)

        while line := returned.popleft() if returned else next(rest, ""):
            lines = [line]
            if not self.quoted or '"' not in line:
                cells = line.rstrip("\r\n").split(self.separator, limits.MAX_COLUMNS)
                if self.spaced:
                    cells[1:] = [cell.removeprefix(" ") for cell in cells[1:]]
            elif (standard := self._standard(take(lines))) is not None and self._fits(standard):
                cells = standard
            elif self._fits(cells := self._repaired(line)) or standard is None:
                if not self._fits(cells):
                    limits.check_field(sum(map(len, lines)), f"{self.source}, line {number}")
                returned.extendleft(reversed(lines[1:]))
                del lines[1:]
                if self.layout and number >= self.layout.line:
                    self.strays.append(number)
            else:
                cells = standard
            yield number, cells, lines
            number += len(lines)

    def _fits(self, cells: list[str]) -> bool:
        return self.layout is None or self.layout.fit(cells) is not None

    def _standard(self, lines: Iterator[str]) -> list[str] | None:
        options = {"delimiter": self.separator, "skipinitialspace": self.spaced, "strict": True}
        try:
            return next(csv.reader(lines, **options))  # type: ignore[arg-type]
        except csv.Error:
            return None

    def _repaired(self, line: str) -> list[str]:
        """A cell is quoted if a quote opens it, and another stands before a later separator."""
        mark = re.escape(self.separator)
        space = rf"[^\S{mark}]*+"
        end = rf"{space}(?={mark}|$)"
        # A cell does not run on into one that has its own quotes, as in `"odd,"label"`.
        onward = rf"{mark}(?!{space}{_QUOTED.pattern}{end})"
        nearest = rf"(?:[^{mark}]*+{onward}){{0,1000}}?[^{mark}]*"
        # If the row does not fit that way, the quotes within the cell go in pairs.
        paired = rf'[^"]*+(?:"(?:[^"{mark}]++|{onward})*+"[^"]*+){{0,100}}?'
        for inside in (nearest, paired):
            pattern = rf'(?:^|{mark})(?:{space}"({inside})"{end}|([^{mark}]*))'
            matches = itertools.islice(
                re.finditer(pattern, line.rstrip("\r\n")), limits.MAX_COLUMNS + 1
            )
            cells = [match[2] if match[1] is None else _unescaped(match[1]) for match in matches]
            if self._fits(cells):
                break
        return cells


def _unescaped(text: str) -> str:
    return text.replace('\\"' if '\\"' in text else '""', '"')
