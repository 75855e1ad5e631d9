"""The formats of files, and what a user can say about one where it should not be guessed."""

import dataclasses
from typing import Annotated, NamedTuple

from cnntrans_tf.data.tools import TOOLS
from cnntrans_tf.errors import InputError, unknown_name
from cnntrans_tf.runtime.validation import Choices


class Format(NamedTuple):
    """`reader` is a function in `formats`, from a file's content and its dialect to a `Table`."""

    reader: str
    endings: tuple[str, ...] = ()
    signature: bytes | None = None  # A file's first four bytes.


FORMATS = {
    "csv": Format("delimited:open_delimited", (".csv",)),
    "tsv": Format("delimited:open_delimited", (".tsv", ".tab")),
    "json": Format("json_rows:open_json", (".json", ".jsonl", ".ndjson")),
    "parquet": Format("arrow:open_parquet", (".parquet",), b"PAR1"),
    "xlsx": Format("workbook:open_workbook", (), b"PK\x03\x04"),
    "fasttext": Format("plain:open_plain"),
    "label-first": Format("plain:open_plain"),
    "lines": Format("plain:open_plain"),
}
FORMAT_NAMES = (*FORMATS, *TOOLS)
QUOTES = ("standard", "backslash", "literal")
_SEPARATORS = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "space": " "}


@dataclasses.dataclass(frozen=True)
class Dialect:
    """Each field is found from the file unless it is given.

    Args:
        format: Such as `csv`. `label-first` is lines whose first word is the label.
        separator: One character, or `tab`.
        encoding: Any that Python knows, such as `cp1252`.
        header: Whether a row names the columns.
        quotes: `standard`, `backslash` if one escapes a quote, or `literal` if a quote is plain.
        sheet: A workbook's sheet, by name or by number from 1.

    Example:
        ```python
        ct.read_examples("old.txt", dialect=ct.Dialect(separator=";", encoding="cp1252"))
        ```
    """

    format: Annotated[str, Choices(*FORMAT_NAMES, "jsonl")] | None = None
    separator: str | None = None
    encoding: str | None = None
    header: bool | None = None
    quotes: Annotated[str, Choices(*QUOTES)] | None = None
    sheet: str | int | None = None

    def __post_init__(self) -> None:
        if self.format == "jsonl":
            object.__setattr__(self, "format", "json")
        if self.format is not None and self.format not in FORMAT_NAMES:
            raise unknown_name("format", self.format, FORMAT_NAMES)
        if self.quotes not in (None, *QUOTES):
            raise unknown_name("way with quotes", self.quotes, QUOTES)
        if self.separator is not None:
            mark = _SEPARATORS.get(self.separator, self.separator)
            if len(mark) != 1 or mark in '"\r\n':
                raise InputError(f"The separator must be one character or tab, not {mark!r}.")
            object.__setattr__(self, "separator", mark)
        try:
            b"\0\0\0\0".decode(self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise InputError(
                f"Unknown encoding {self.encoding!r}. Give one such as utf-8, utf-16 or cp1252."
            ) from None
