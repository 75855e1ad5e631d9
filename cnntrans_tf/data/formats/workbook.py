"""Excel workbooks, read as their cells show."""

import datetime
import re
import warnings
import zipfile
from collections.abc import Set

import openpyxl

from cnntrans_tf.data import limits
from cnntrans_tf.data.content import Content
from cnntrans_tf.data.dialect import Dialect
from cnntrans_tf.data.formats.grid import HEAD_RECORDS, Record, find_layout, grid_table
from cnntrans_tf.data.table import Number, Table, as_text, empty_error
from cnntrans_tf.errors import InputError, option, unknown_name

MAX_SHEET_ROWS = 2**20  # Excel's own limit.


def open_workbook(content: Content, dialect: Dialect, expected: Set[str]) -> Table:
    source = content.source
    try:
        sheets = _read_sheets(content, dialect.sheet)
    except InputError:
        raise
    except Exception as error:  # The archive, the XML parser and openpyxl each raise their own.
        raise InputError(
            f"{source} is not a sound Excel workbook ({type(error).__name__}: {error!s:.100}). "
            "Save it again as .xlsx or CSV. If it is an archive, unpack it."
        ) from error
    layouts = {
        name: find_layout(records[:HEAD_RECORDS], dialect.header, expected)
        for name, records in sheets.items()
        if records
    }
    names = [name for name, layout in layouts.items() if layout.known] or list(layouts)
    if not names:
        raise empty_error(source)
    if len(names) > 1:
        raise InputError(
            f"{source} has tables on the sheets {names!r:.200}. Choose with {option('sheet')}."
        )
    if len(layouts) > 1:
        content.guesses.report(f"reading the sheet {names[0]!r}. {option('sheet')} names another.")
    records = sheets[names[0]]
    return grid_table(content.guesses, "xlsx", layouts[names[0]], lambda: iter(records), "row")


def _read_sheets(content: Content, chosen: str | int | None) -> dict[str, list[Record]]:
    with content.seekable() as stream, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # They are about styles and drawings.
        stored = stream.seek(0, 2)
        expanded = sum(member.file_size for member in zipfile.ZipFile(stream).infolist())
        limits.check_expansion(expanded, stored, content.source)
        book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
        sheets = {sheet.title: sheet for sheet in book.worksheets}
        names = [name for name, sheet in sheets.items() if sheet.sheet_state == "visible"]
        if chosen is not None:
            numbered = {str(number): name for number, name in enumerate(sheets, 1)}
            names = [str(chosen) if str(chosen) in sheets else numbered.get(str(chosen), "")]
            if names[0] not in sheets:
                raise unknown_name("sheet", chosen, sheets)
        return {name: _records(sheets[name], stored, content.source) for name in names}


def _records(
    sheet: openpyxl.worksheet.worksheet.Worksheet, stored: int, source: str
) -> list[Record]:
    """The smallest rectangle that holds every filled cell."""
    sheet.reset_dimensions()  # Many writers state them wrongly.
    rows = []
    size = 0
    for number, cells in enumerate(sheet.iter_rows(), 1):
        if number > MAX_SHEET_ROWS:
            raise InputError(f"{source} has more rows than a workbook can. Save it again.")
        row = list(map(_shown, cells))
        # Cells can share one string, so the archive's sizes are not the whole of it.
        size += sum(map(len, row)) + 8 * len(row)
        limits.check_expansion(size, stored, source)
        while row and not row[-1]:
            row.pop()
        rows.append(row)
    while rows and not rows[-1]:
        rows.pop()
    left = min((next(n for n, cell in enumerate(row) if cell) for row in rows if row), default=0)
    width = max(map(len, rows), default=0)
    limits.check_expansion(8 * len(rows) * (width - left), stored, source)
    return [(n, (row + [""] * (width - len(row)))[left:]) for n, row in enumerate(rows, 1)]


def _shown(cell: openpyxl.cell.ReadOnlyCell) -> str:
    value = cell.value
    if isinstance(value, str):
        return re.sub("_x([0-9A-Fa-f]{4})_", lambda m: chr(int(m[1], 16)), value)
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return str(value.date())
    if not isinstance(value, int | float):
        return as_text(value)
    # A format such as 000 or 0.00 is how 007 and 1.10 are kept. One that would round is not used.
    if form := re.fullmatch(r"0+(?:\.(0+))?", cell.number_format):
        shown = f"{value:0{len(form[0])}.{len(form[1] or '')}f}"
        if float(shown) == value:
            return Number(shown)
    return Number(int(value) if value == int(value) else value)
