"""Writing a table, row by row."""

import csv
import io
import itertools
import re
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
from cnntrans_tf.runtime.terminal import escape_controls
from cnntrans_tf.storage.atomic import atomic_file
from cnntrans_tf.storage.paths import check_writable

_TEXT = {"": "csv", ".txt": "csv", ".csv": "csv", ".tsv": "tsv", ".tab": "tsv"}
_TEXT |= {".json": "json", ".jsonl": "jsonl", ".ndjson": "jsonl"}
_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")  # Full-width signs start one too.


def check_table_target(path: Path) -> None:
    check_writable(path)
    if path.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder. Give a file's name.")
    if suffix(path) not in _TEXT and path.suffix.lower() not in (".xlsx", ".parquet"):
        raise InputError(
            f"Cannot write {path}: end its name in .csv, .tsv, .json, .jsonl, .parquet or .xlsx."
        )


def save_table(table: Table, path: Path, escape_formulas: bool = False) -> None:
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
                write_table(table, stream, _TEXT[suffix(path)], escape_formulas)


def write_table(
    table: Table, stream: TextIO, kind: str = "csv", escape_formulas: bool = False
) -> None:
    """In CSV and TSV, a terminal gets control characters spelt out, and any other stream as is."""
    if kind == "jsonl":
        stream.writelines(as_json(row) + "\n" for _, row in table.read())
    elif kind == "json":
        stream.write("[")
        for place, (_, row) in enumerate(table.read()):
            stream.write((",\n" if place else "\n") + as_json(row))
        stream.write("\n]\n")
    else:
        _write_delimited(table, stream, SEPARATORS[kind], escape_formulas)


def _write_delimited(table: Table, stream: TextIO, separator: str, escape_formulas: bool) -> None:
    buffer, formulas = io.StringIO(), 0
    # With "\r\n" as its terminator, the writer quotes a cell that holds either character.
    writer = csv.writer(buffer, delimiter=separator, lineterminator="\r\n")

    rows = ([as_text(row.get(name)) for name in table.columns] for row in _flat_rows(table))
    is_terminal = stream.isatty()
    for cells in itertools.chain([list(table.columns)], rows):
        for place, cell in enumerate(cells):
            if _FORMULA.match(cell) and not is_number(cell):
                formulas += 1
                cells[place] = f"'{cell}" if escape_formulas else cell
        writer.writerow(cells)
        line = buffer.getvalue()[:-2] + "\n"
        stream.write(escape_controls(line) if is_terminal else line)
        buffer.seek(0)
        buffer.truncate()
    if formulas and not escape_formulas:
        log.warning(
            f"{formulas} cell(s) start like a formula, and are written unchanged. To open them "
            "safely in a spreadsheet, use --escape-formulas or write .xlsx."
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
