"""Writing a table as an Excel workbook or as Parquet."""

import decimal
import io
import itertools
import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import openpyxl
import pyarrow as pa
from pyarrow import parquet

from cnntrans_tf.data.formats.arrow import BATCH_ROWS
from cnntrans_tf.data.formats.workbook import MAX_SHEET_ROWS
from cnntrans_tf.data.table import Number, Row, as_text
from cnntrans_tf.errors import InputError

_MAX_CHARACTERS = 32_767  # Excel's own limits.
_MAX_DIGITS = 15
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_PLAIN = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")  # Not a code such as 007 or 1E5.
# XML cannot hold these, and Excel spells them _xHHHH_.
_UNWRITABLE = re.compile(r"[\0-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def write_workbook(path: Path, columns: list[str], rows: Iterable[Row], is_typed: bool) -> None:
    """Unless the rows' source `is_typed`, a cell that spells a number plainly is taken for one."""
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()

    def cells(number: int, values: Iterable[object]) -> Iterator[object]:
        for value in values:
            if number_cell := _number_cell(sheet, value, is_typed):
                yield number_cell
                continue
            text = _UNWRITABLE.sub(lambda match: f"_x{ord(match[0]):04X}_", as_text(value))
            if len(text) > _MAX_CHARACTERS:
                raise InputError(
                    f"Row {number} has a text longer than the {_MAX_CHARACTERS:,} characters of a "
                    "workbook's cell. Write .csv, .jsonl or .parquet instead."
                )
            cell = openpyxl.cell.WriteOnlyCell(sheet, text)
            cell.data_type = "s"
            cell.number_format = "@"  # Never a formula, also when edited.
            yield cell if text else None

    try:
        sheet.append(list(cells(1, columns)))
        for number, row in enumerate(rows, 2):
            if number > MAX_SHEET_ROWS:
                raise InputError(f"A workbook holds {MAX_SHEET_ROWS:,} rows. Write .csv instead.")
            sheet.append(list(cells(number, map(row.get, columns))))
    finally:
        book.save(packed := io.BytesIO())  # It also removes openpyxl's temporary file.
    path.write_bytes(packed.getbuffer())


def _number_cell(sheet: Any, value: object, is_typed: bool) -> openpyxl.cell.Cell | None:
    """None for a text, and for a number with more digits than Excel keeps."""
    text = as_text(value)
    is_number = isinstance(value, Number | int | float | decimal.Decimal)
    if not (_NUMBER.fullmatch(text) if is_number else not is_typed and _PLAIN.fullmatch(text)):
        return None
    whole, _, decimals = text.lstrip("-").partition(".")
    if not math.isfinite(float(text)) or (whole.isdecimal() and len(whole) > _MAX_DIGITS):
        return None
    if not is_number and len(whole + decimals) > _MAX_DIGITS:
        return None
    cell = openpyxl.cell.WriteOnlyCell(sheet, float(text))
    is_padded = (len(whole) > 1 and whole[0] == "0") or decimals.endswith("0")
    if isinstance(value, str) and is_padded and (whole + decimals).isdecimal():  # As in 1.10.
        cell.number_format = f"{'0' * len(whole)}.{'0' * len(decimals)}".rstrip(".")
    return cell


def write_parquet(
    path: Path, columns: list[str], rows: Iterator[Row], schema: Iterable[pa.Field]
) -> None:
    """Columns in `schema` keep their types. Of the others, floats stay so and the rest are text.

    A column whose first rows are all lists is one of lists of texts.
    """
    batch = list(itertools.islice(rows, BATCH_ROWS))
    kept = {field.name: field.type for field in schema}
    filled = {n: [row[n] for row in batch if row.get(n) is not None] for n in columns}
    for name in columns:
        if name not in kept and isinstance(next(iter(filled[name]), None), float):
            kept[name] = pa.float64()
    lists = {n for n in columns if filled[n] and all(isinstance(x, list) for x in filled[n])}
    plain = {name: pa.list_(pa.string()) if name in lists else pa.string() for name in columns}
    types = pa.schema([(name, kept.get(name, plain[name])) for name in columns])

    def cell(name: str, value: object) -> object:
        if name in kept or value is None:
            return value
        if name in lists:
            return list(map(_encoded, value if isinstance(value, list) else [value]))
        return _encoded(value)

    with parquet.ParquetWriter(path, types) as writer:
        while batch:
            values = {name: [cell(name, row.get(name)) for row in batch] for name in columns}
            writer.write_table(pa.table(values, types))
            batch = list(itertools.islice(rows, BATCH_ROWS))


def _encoded(value: object) -> bytes:
    return as_text(value).encode("utf-8", "backslashreplace")
