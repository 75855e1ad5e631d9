"""Reading and writing CSV, TSV and JSON Lines files, plain or gzipped."""

import codecs
import dataclasses
import gzip
import io
import os
import re
import zlib
from pathlib import Path
from typing import Any, TextIO

from cnntrans_tf.atomic import atomic_file, check_writable
from cnntrans_tf.data import delimited, json_lines
from cnntrans_tf.errors import InputError

_FORMATS = {".csv": "csv", ".tsv": "tsv", ".tab": "tsv", ".jsonl": "jsonl", ".ndjson": "jsonl"}
_SEPARATORS = {"csv": ",", "tsv": "\t"}


@dataclasses.dataclass(frozen=True)
class Table:
    """A file's rows as they were written, each with the line that it starts on."""

    source: str
    format: str
    columns: list[str]
    rows: list[dict[str, Any]]
    lines: list[int]

    def column(self, name: str, lists: bool = False) -> list[str]:
        """One column as text, with '' where a JSON row has no value."""
        for row, line in zip(self.rows, self.lines, strict=True):
            value = row.get(name)
            items = value if lists and isinstance(value, list) else [value]
            if any(isinstance(item, list | dict) for item in items):
                raise InputError(
                    f"{self.source}, line {line}: {name!r} holds a list or an object. "
                    "Give each row one plain value there, or name another column."
                )
        return [json_lines.as_text(row.get(name)) for row in self.rows]


def read_table(path: str | os.PathLike[str]) -> Table:
    path = Path(path)
    content = _read_text(path)
    if not content.strip():
        raise InputError(f"{path} is empty. It needs a header, and one row for each text.")
    kind = _named_format(path)
    if kind == "jsonl" or (kind is None and content.lstrip().startswith(("{", "["))):
        table = Table(str(path), "jsonl", *json_lines.parse(content, str(path)))
    else:
        separator = delimited.find_separator(content, _SEPARATORS.get(kind or "tsv", ","))
        kind = "tsv" if separator == "\t" else "csv"
        table = Table(str(path), kind, *delimited.parse(content, separator, str(path)))
    if not table.rows:
        raise InputError(f"{path} is empty below its header. Add one row for each text.")
    return table


def check_table_target(path: Path) -> None:
    check_writable(path)
    if path.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder. Give a file's name.")
    _output_format(path)


def _output_format(path: Path) -> str:
    """The format that a file's name asks for. A name with no ending, or `.txt`, means CSV."""
    kind = _named_format(path)
    if kind is None and _suffix(path) not in ("", ".txt"):
        raise InputError(f"Cannot write {path}: end its name in .csv, .tsv or .jsonl.")
    return kind or "csv"


def write_table(table: Table, stream: TextIO, kind: str = "csv") -> None:
    if kind == "jsonl":
        stream.writelines(json_lines.dumps(row) + "\n" for row in table.rows)
    else:
        cells = ([json_lines.as_text(row.get(c)) for c in table.columns] for row in table.rows)
        delimited.write(stream, table.columns, cells, _SEPARATORS[kind])


def save_table(table: Table, path: Path) -> None:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with (
        atomic_file(path) as draft,
        opener(draft, "wt", encoding="utf-8", errors="backslashreplace", newline="") as stream,
    ):
        write_table(table, stream, _output_format(path))


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _named_format(path: Path) -> str | None:
    return _FORMATS.get(_suffix(path))


def _read_text(path: Path) -> str:
    try:
        data = path.read_bytes()
    except FileNotFoundError:
        raise InputError(f"There is no file {path}. Check the path.") from None
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}. Give a CSV, TSV or JSON Lines file."
        ) from error
    if data.startswith(b"\x1f\x8b"):
        try:
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read()
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"{path} is a damaged gzip file ({error}). Get it again.") from error
    encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8"
    advice = "Save it as CSV, TSV or JSON Lines in UTF-8."
    try:
        content = data.decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = len(re.findall(rb"\r\n?|\n", data[: error.start])) + 1
        raise InputError(f"{path}, line {line}: not {encoding.upper()} text. {advice}") from error
    if "\0" in content[:4]:
        raise InputError(f"{path}, line 1: not {encoding.upper()} text. {advice}")
    return content
