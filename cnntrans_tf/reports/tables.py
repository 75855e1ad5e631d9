"""Writing a table, row by row."""

import csv
import io
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, TextIO

from xopen import xopen

import cnntrans_tf as ct
from cnntrans_tf.data.content import COMPRESSIONS, suffix
from cnntrans_tf.data.formats.delimited import SEPARATORS, is_formula
from cnntrans_tf.data.table import Row, Table, as_json, as_text
from cnntrans_tf.errors import InputError
from cnntrans_tf.runtime.progress import escape_controls
from cnntrans_tf.storage.outputs import OutputFile
from cnntrans_tf.storage.paths import PathLike, local_path

_TEXT = {"": "csv", ".txt": "csv", ".csv": "csv", ".tsv": "tsv", ".tab": "tsv"}
_TEXT |= {".json": "json", ".jsonl": "jsonl", ".ndjson": "jsonl"}


def table_file(name: PathLike, inputs: Sequence[PathLike], overwrite: bool) -> OutputFile:
    path = local_path(name)
    if suffix(path) not in _TEXT and path.suffix.lower() not in (".xlsx", ".parquet"):
        raise InputError(
            f"Cannot write {path}: end its name in .csv, .tsv, .json, .jsonl, .parquet or .xlsx."
        )

    return OutputFile(path, inputs, overwrite)


def save_table(table: Table, file: OutputFile, escape_formulas: bool = True) -> None:
    """Writes the format that the name ends in. The file appears whole or not at all."""
    ending = file.path.suffix.lower()
    with file.writing() as draft:
        if ending == ".xlsx":
            is_typed = table.format not in SEPARATORS
            ct.reports.binary_tables.write_workbook(
                draft, table.columns, _flat_rows(table), is_typed
            )
        elif ending == ".parquet":
            ct.reports.binary_tables.write_parquet(
                draft, table.columns, _flat_rows(table), table.schema
            )
        else:
            packing = ending[1:] if ending in COMPRESSIONS else None
            options: dict[str, Any] = {"errors": "backslashreplace", "newline": "", "threads": 0}
            with xopen(draft, "wt", format=packing, **options) as stream:
                write_table(table, stream, _TEXT[suffix(file.path)], escape_formulas)


def write_table(table: Table, stream: TextIO, kind: str, escape_formulas: bool) -> None:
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
    buffer = io.StringIO()
    # With "\r\n" as its terminator, the writer quotes a cell that holds either character.
    writer = csv.writer(buffer, delimiter=separator, lineterminator="\r\n")

    rows = ([as_text(row.get(name)) for name in table.columns] for row in _flat_rows(table))
    is_terminal = stream.isatty()
    for cells in itertools.chain([list(table.columns)], rows):
        writer.writerow(map(escaped, cells) if escape_formulas else cells)
        line = buffer.getvalue()[:-2] + "\n"
        stream.write(escape_controls(line) if is_terminal else line)
        buffer.seek(0)
        buffer.truncate()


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


def escaped(cell: str) -> str:
    """
    >>> [escaped(cell) for cell in ("=1+1", "'@shop", "-2.5", "'tis")]
    ["'=1+1", "''@shop", '-2.5', "'tis"]
    """
    return f"'{cell}" if is_formula(cell) else cell
