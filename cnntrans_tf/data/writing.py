"""Writing a table, row by row."""

import csv
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from xopen import xopen

from cnntrans_tf.data import formats
from cnntrans_tf.data.column_names import is_number
from cnntrans_tf.data.content import COMPRESSIONS, suffix
from cnntrans_tf.data.formats.delimited import SEPARATORS
from cnntrans_tf.data.table import Row, Table, as_json, as_text
from cnntrans_tf.errors import InputError
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.storage.atomic import atomic_file
from cnntrans_tf.storage.paths import check_writable

_TEXT = {"": "csv", ".txt": "csv", ".csv": "csv", ".tsv": "tsv", ".tab": "tsv"}
_TEXT |= {".json": "json", ".jsonl": "jsonl", ".ndjson": "jsonl"}


def check_table_target(path: Path) -> None:
    check_writable(path)
    if path.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder. Give a file's name.")
    if suffix(path) not in _TEXT and path.suffix.lower() not in (".xlsx", ".parquet"):
        raise InputError(
            f"Cannot write {path}: end its name in .csv, .tsv, .json, .jsonl, .parquet or .xlsx."
        )


def save_table(table: Table, path: Path) -> None:
    """Writes the format that the name ends in. The file appears whole or not at all."""
    check_table_target(path)
    ending = path.suffix.lower()
    with atomic_file(path) as draft:
        if ending == ".xlsx":
            formats.workbook.write_workbook(draft, table.columns, _flat_rows(table))
        elif ending == ".parquet":
            formats.parquet.write_parquet(draft, table.columns, _flat_rows(table), table.schema)
        else:
            packing = ending[1:] if ending in COMPRESSIONS else None
            options: dict[str, Any] = {"errors": "backslashreplace", "newline": "", "threads": 0}
            with xopen(draft, "wt", format=packing, **options) as stream:
                write_table(table, stream, _TEXT[suffix(path)])


def write_table(table: Table, stream: TextIO, kind: str = "csv") -> None:
    if kind == "jsonl":
        stream.writelines(as_json(row) + "\n" for _, row in table.read())
    elif kind == "json":
        stream.write("[")
        for place, (_, row) in enumerate(table.read()):
            stream.write((",\n" if place else "\n") + as_json(row))
        stream.write("\n]\n")
    else:
        _write_delimited(table, stream, SEPARATORS[kind])


def _write_delimited(table: Table, stream: TextIO, separator: str) -> None:
    buffer, formulas = io.StringIO(), 0
    # With "\r\n" as its terminator, the writer quotes a cell that holds either character.
    writer = csv.writer(buffer, delimiter=separator, lineterminator="\r\n")

    def write(cells: list[str]) -> None:
        writer.writerow(cells)
        stream.write(buffer.getvalue()[:-2] + "\n")
        buffer.seek(0)
        buffer.truncate()

    write(table.columns)
    for row in _flat_rows(table):
        write(cells := [as_text(row.get(name)) for name in table.columns])
        formulas += sum(c.startswith(("=", "+", "-", "@")) and not is_number(c) for c in cells)
    if formulas:
        log.warning(
            f"{formulas} cell(s) start like a formula, and are written unchanged. To open them "
            "safely in a spreadsheet, write .xlsx or import the columns as text."
        )


def _flat_rows(table: Table) -> Iterator[Row]:
    """In a pipe of JSON, a key may first appear when the header has been written."""
    columns = set(table.columns)
    for number, row in table.read():
        if not row.keys() <= columns:
            raise InputError(
                f"{table.source}, {table.unit} {number} has the new key "
                f"{min(row.keys() - columns)!r:.60}, which has no column. Write .jsonl instead."
            )
        yield row
