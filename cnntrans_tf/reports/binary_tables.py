"""Writing a table as an Excel workbook or as Parquet."""

import io
import itertools
import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import openpyxl
import pyarrow as pa
from pyarrow import parquet

from cnntrans_tf.data.formats.arrow import BATCH_ROWS
from cnntrans_tf.data.formats.workbook import MAX_SHEET_ROWS
from cnntrans_tf.data.table import Row, as_text
from cnntrans_tf.errors import InputError

_MAX_CHARACTERS = 32_767  # Excel's own limit.
# XML cannot hold these, and Excel spells them _xHHHH_.
_UNWRITABLE = re.compile(r"[\0-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def write_workbook(path: Path, columns: list[str], rows: Iterable[Row]) -> None:
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()

    def cells(number: int, values: Iterable[object]) -> Iterator[object]:
        for value in values:
            if isinstance(value, float) and math.isfinite(value):
                yield value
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


def write_parquet(
    path: Path, columns: list[str], rows: Iterator[Row], schema: Iterable[pa.Field]
) -> None:
    """Columns in `schema` keep their types. Of the others, floats stay so and the rest are text.

    A column whose first rows are all lists is one of lists of texts.
    """
    batch = list(itertools.islice(rows, BATCH_ROWS))
    kept = {field.name: field.type for field in schema}
    for name in columns:
        if name not in kept and batch and isinstance(batch[0].get(name), float):
            kept[name] = pa.float64()
    lists = {n for n in columns if batch and all(isinstance(row.get(n), list) for row in batch)}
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
