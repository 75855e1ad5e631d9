"""CSV and TSV. A row that does not fit the header is an error, never a guess."""

import collections
import csv
import io
import re
from collections.abc import Iterable
from typing import TextIO

from cnntrans_tf.errors import InputError

Records = list[tuple[int, list[str]]]

_QUOTED = re.compile(r'"[^"]*(?:""[^"]*)*"')


def find_separator(content: str, expected: str) -> str:
    """The separator that the header uses, preferring the one that the file's name suggests."""
    header = next(line for line in io.StringIO(content, newline="") if line.strip())
    header = _QUOTED.sub("", header)
    return next((mark for mark in (expected, "\t", ",", ";", "|") if mark in header), expected)


def parse(
    content: str, separator: str, source: str
) -> tuple[list[str], list[dict[str, str]], list[int]]:
    """The header, the rows, and the line that each row starts on."""
    csv.field_size_limit(max(csv.field_size_limit(), min(len(content), 2**31 - 1)))
    if separator == "\t":
        records = _tab_records(content, source)
    else:
        records = _records(content, separator, source, quoted=True)
    header = [name.strip() for name in records[0][1]]
    # Spreadsheets leave unnamed columns, which must stay apart.
    if header.count("") > 1:
        header = [name or f"column {place + 1}" for place, name in enumerate(header)]
    name, count = collections.Counter(header).most_common(1)[0]
    if count > 1:
        raise InputError(
            f"{source}, line {records[0][0]}: {count} columns are named {name!r:.60}. "
            "The first row must be a header, with a name of its own for each column."
        )
    rows = [dict(zip(header, cells, strict=True)) for _, cells in records[1:]]
    return header, rows, [line for line, _ in records[1:]]


def write(stream: TextIO, header: list[str], rows: Iterable[list[str]], separator: str) -> None:
    # With "\r\n" as its terminator, the writer quotes a cell that holds either character.
    buffer = io.StringIO()
    writer = csv.writer(buffer, delimiter=separator, lineterminator="\r\n")
    for cells in [header, *rows]:
        writer.writerow(cells)
        stream.write(buffer.getvalue()[:-2] + "\n")
        buffer.seek(0)
        buffer.truncate()


def _tab_records(content: str, source: str) -> Records:
    """In most TSV files a quote is a plain character, but spreadsheets and pandas quote."""
    try:
        plain = _records(content, "\t", source, quoted=False)
    except InputError:
        if '"' not in content:
            raise
        return _records(content, "\t", source, quoted=True)
    with_quotes = [cell for _, cells in plain for cell in cells if '"' in cell]
    # A quoting writer wraps every cell that holds a quote, and doubles that quote.
    wrapped = all(_QUOTED.fullmatch(cell) for cell in with_quotes)
    doubled = any('""' in cell[1:-1] for cell in with_quotes)
    if wrapped and (doubled or any('"' in name for name in plain[0][1])):
        return _records(content, "\t", source, quoted=True)
    return plain


def _records(content: str, separator: str, source: str, quoted: bool) -> Records:
    reader = csv.reader(
        io.StringIO(content, newline=""),
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        strict=True,
    )
    advice = "Put double quotes around a text that holds the separator, a quote or a line break, "
    advice += "and double each quote inside it."
    records: Records = []
    line = 1
    try:
        for cells in reader:
            width = len(records[0][1]) if records else len(cells)
            # In a file of one column, a blank line is a row whose text is empty.
            if records and width == 1 and not cells:
                cells = [""]
            if "".join(cells).strip() or (records and len(cells) == width):
                if len(cells) != width:
                    raise InputError(
                        f"{source}, line {line}: {len(cells)} field(s), but the header on line "
                        f"{records[0][0]} has {width}. The header must come first. {advice}"
                    )
                records.append((line, cells))
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{source}, line {line}: broken quoting ({error}). {advice}") from error
    if not records:
        raise InputError(f"{source} is empty. It needs a header, and one row for each text.")
    return records
