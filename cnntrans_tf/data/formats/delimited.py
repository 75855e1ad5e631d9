"""CSV and TSV. One way with quotes must fit the whole file, and no line is repaired."""

import contextlib
import csv
import dataclasses
import itertools
import logging
import re
from collections.abc import Iterable, Iterator, Set

from cnntrans_tf.data import limits
from cnntrans_tf.data.column_guesses import is_prose, repeats
from cnntrans_tf.data.content import Content
from cnntrans_tf.data.dialect import QUOTES, Dialect
from cnntrans_tf.data.formats.grid import HEAD_RECORDS, Layout, Record, find_layout, grid_table
from cnntrans_tf.data.table import SAMPLE_ROWS, Table
from cnntrans_tf.errors import InputError, option

SEPARATORS = {"csv": ",", "tsv": "\t"}
_CANDIDATES = "\t,;|"
_NONE = "\ud800"  # The separator of a lone column. No decoded text holds it.
_HEAD_CHARACTERS = 1_000_000
QUOTED = re.compile(r'"[^"]*+(?:""[^"]*+)*+"')
_ADVICE = (
    "Put double quotes around a text that holds the separator, a quote or a line break, and "
    "double each quote inside it."
)

# Full-width signs start a formula too. Quotes before one get another, so that none is lost.
_FORMULA = re.compile(r"'*\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_NUMBER = re.compile(r"'*[-+](\d+([.,]\d*)?|\.\d+)([eE][-+]?\d+)?")
# Every table that we write has one of these. In any other, a leading ' is part of the text.
_OUR_COLUMNS = {"prediction", "confidence", "label_probability"}


@dataclasses.dataclass(frozen=True)
class _Reading:
    """One way to split a file, and the `layout` of its start. `spaced` is as in `a, b, c`."""

    separator: str
    quotes: str
    spaced: bool
    layout: Layout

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

    def records(self, content: Content) -> Iterator[Record]:
        """From the header on. Of a pipe, only the first ones."""
        records = _split(content.lines(), self)
        return itertools.islice(records, SAMPLE_ROWS if content.release else None)


def is_table(head: list[str], dialect: Dialect, expected: Set[str]) -> bool:
    """Whether the first lines of a file of unknown format split into columns."""
    reading = _choose_separator(head, dialect, expected)
    return reading.separator != _NONE or bool(reading.layout.known or dialect.header)


def open_delimited(content: Content, dialect: Dialect, expected: Set[str]) -> Table:
    head = head_lines(content)
    kind = dialect.format
    reading = _choose_separator(head, dialect, expected)
    separator = reading.separator
    layout = reading.layout
    if kind is None and separator == _NONE and layout.known:
        content.guesses.report(
            f"taking {layout.cells[0]!r} as a header. {option('format', 'lines')} says not."
        )
    if not dialect.separator and separator not in (SEPARATORS.get(kind or ""), _NONE):
        content.guesses.report(f"the separator is {separator!r}.", logging.INFO)
    kind = "tsv" if separator == "\t" or (separator == _NONE and kind == "tsv") else "csv"
    if not dialect.quotes:
        ways = [_read_head(head, separator, way, dialect.header, expected) for way in QUOTES]
        reading = _choose_quotes(content, kind, *ways)
    layout = reading.layout
    ours = _OUR_COLUMNS | {name + end for name in layout.cells for end in ("_confidence", "_lower")}
    if is_ours := not ours.isdisjoint(layout.cells):
        layout = dataclasses.replace(layout, cells=list(map(unescaped, layout.cells)))

    def records() -> Iterator[Record]:
        try:
            for line, cells in _split(content.lines(), reading):
                yield line, list(map(unescaped, cells)) if is_ours else cells
        except csv.Error as error:
            raise InputError(f"{content.source}, {error}. {_ADVICE}") from error

    return grid_table(content.guesses, kind, layout, records, "line", _ADVICE, content.release)


def head_lines(content: Content) -> list[str]:
    lines = []
    size = 0
    filled = 0
    for line in content.lines():
        lines.append(line)
        size += len(line)
        if not line.isspace():
            filled += 1
        if filled == HEAD_RECORDS or (size > _HEAD_CHARACTERS and filled not in (1, 2)):
            break
    return lines


def _choose_separator(head: list[str], dialect: Dialect, expected: Set[str]) -> _Reading:
    def read(mark: str) -> _Reading:
        ways = [dialect.quotes] if dialect.quotes else QUOTES
        found = (_read_head(head, mark, way, dialect.header, expected) for way in ways)
        return max(found, key=lambda reading: (reading.layout.known, reading.regular))

    if dialect.separator:
        return read(dialect.separator)
    named = SEPARATORS.get(dialect.format or "", "")
    marks = [m for m in dict.fromkeys(named + _CANDIDATES) if any(m in line for line in head)]
    readings = [reading for reading in map(read, marks) if reading.layout.width > 1]
    best = max(readings, key=_merit, default=None)
    lone = read(_NONE)
    if best is None:
        return lone
    layout = best.layout
    # In plain lines, one such as "message, please" is no header.
    is_sure = best.regular and not (best.spaced and layout.titles) and layout.body
    if layout.known and (named or is_sure or layout.known > 1):
        return best
    if lone.layout.known:
        return lone
    if best.regular and not layout.titles[5:]:
        is_plain = not best.spaced and len(layout.body) > 1
        if best.separator == "\t" or is_plain or (named and (best.labels or layout.header)):
            return best
    # Its rows that do not fit will be named.
    return best if best.separator == named and not best.spaced else lone


def _merit(reading: _Reading) -> tuple[int, ...]:
    tab = reading.separator == "\t"
    return reading.layout.known, reading.regular, tab, bool(reading.labels), not reading.spaced


def _choose_quotes(
    content: Content, kind: str, standard: _Reading, backslash: _Reading, literal: _Reading
) -> _Reading:
    """The first that fits every row. If none does, it is the likelier one that gets further."""
    names = [*literal.layout.cells, *itertools.chain(*literal.labels.values())]
    ways = [standard, backslash] if '"' in "".join(names) else [standard, backslash, literal]
    if kind == "tsv" and not _look_quoted(literal.records(content)):
        ways = [literal, standard, backslash]
    faults = []
    for way in ways:
        faults.append(_first_fault(content, way))
        if not faults[-1]:
            if way is not ways[0] and not (kind == "tsv" and way is standard):
                content.guesses.report(f"reading it with {option('quotes', way.quotes)}.")
            if way is literal and kind == "tsv" and _spans_lines(standard.records(content)):
                content.guesses.report(
                    f"a quote spans lines. If a text does, use {option('quotes', 'standard')}."
                )
            return way
    return ways[faults[1] > faults[0]]


def _spans_lines(records: Iterable[Record]) -> bool:
    with contextlib.suppress(csv.Error):
        return sum("\n" in "".join(cells) for _, cells in records) > 0
    return False


def _first_fault(content: Content, way: _Reading) -> int:
    """The line of the first record that does not fit, or 0."""
    labels = way.labels
    end = way.layout.line  # Of the last record that fits.
    with contextlib.suppress(csv.Error):
        for line, cells in way.records(content):
            if line > way.layout.line and "".join(cells).strip() and way.layout.fit(cells) is None:
                return line
            end = line
            if "\n" in "".join(cells) and _are_rows(cells, way.separator, labels):
                raise InputError(
                    f"{content.source}, line {line}: a quote joins lines that each look like a "
                    f"row. If they are one text, use {option('quotes', 'standard')}. If they are "
                    f"rows, quote them, or use {option('quotes', 'literal')} where the file "
                    "quotes nothing."
                )
        return 0
    return end + 1


def _look_quoted(records: Iterable[Record]) -> bool:
    """In most TSV files a quote is a plain character, but spreadsheets and pandas quote.

    They wrap each cell that holds a quote, and double that. Excel also wraps one with a comma.
    """
    is_telling = False
    all_have_commas = True
    for _, cells in records:
        quoted = [cell for cell in cells if '"' in cell]
        # In a lone column, only an open quote shows that a text goes on.
        if len(cells) == 1 and cells[0].startswith('"') and cells[0].count('"') % 2:
            return True
        if not all(map(QUOTED.fullmatch, quoted)):
            return False
        is_telling |= len(quoted) == len(cells) > 1 or any('""' in cell[1:-1] for cell in quoted)
        all_have_commas &= all("," in cell or "\r" in cell for cell in quoted)
    return is_telling or all_have_commas


def _are_rows(cells: list[str], separator: str, labels: dict[int, set[str]]) -> bool:
    """Whether every line has a label at the same end, so that two stray quotes may have met."""
    rows = [line.split(separator) for line in separator.join(cells).splitlines() if line.strip()]
    ends = {0: labels.get(0, set()), -1: labels.get(len(cells) - 1, set())}
    return len(rows) > 1 and any(
        all(len(row) > 1 and row[end].strip() in known for row in rows)
        for end, known in ends.items()
    )


def _read_head(
    head: list[str], separator: str, quotes: str, header: bool | None, expected: Set[str]
) -> _Reading:
    def split(spaced: bool) -> list[Record]:
        way = _Reading(separator, quotes, spaced, find_layout([], None, set()))
        records: list[Record] = []
        with contextlib.suppress(csv.Error):
            records += _split(head, way, strict=False)
        return records

    records = split(False)
    later = [cell for _, cells in records for cell in cells[1:100] if cell]
    spaced = sum(cell[0] == " " for cell in later) > 0.8 * len(later)
    layout = find_layout(split(True) if spaced else records, header, expected)
    return _Reading(separator, quotes, spaced, layout)


def _split(lines: Iterable[str], way: _Reading, strict: bool = True) -> Iterator[Record]:
    """From the header on."""
    first = max(1, way.layout.line)
    lines = itertools.islice(lines, first - 1, None)
    if way.quotes == "literal":
        for number, line in enumerate(lines, first):
            cells = line.rstrip("\r\n").split(way.separator, limits.MAX_COLUMNS)
            yield number, [cell.removeprefix(" ") for cell in cells] if way.spaced else cells
        return
    if way.quotes == "backslash":
        lines = (re.sub(r'(?<!\\)(\\++)"', _doubled_quote, line) for line in lines)
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_FIELD))
    reader = csv.reader(lines, delimiter=way.separator, skipinitialspace=way.spaced, strict=strict)
    number = first
    try:
        for cells in reader:
            yield number, cells or [""]
            number = first + reader.line_num
    except csv.Error as error:
        raise csv.Error(f"line {number}: its quotes are broken ({error})") from None


def _doubled_quote(match: re.Match[str]) -> str:
    """Backslashes before a quote go in pairs, and an odd one makes the quote a plain character."""
    pairs, odd = divmod(len(match[1]), 2)
    return "\\" * pairs + '"' * (1 + odd)


def unescaped(cell: str) -> str:
    return cell.removeprefix("'") if is_formula(cell) else cell


def is_formula(cell: str) -> bool:
    return bool(_FORMULA.match(cell)) and not _NUMBER.fullmatch(cell)
