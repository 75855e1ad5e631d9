"""Any source to a `Table`: the one place that tells formats apart."""

import logging
import os
import re
from collections.abc import Set
from pathlib import Path
from typing import Any

from cnntrans_tf.data.content import Content, suffix
from cnntrans_tf.data.dialect import Dialect
from cnntrans_tf.data.formats import delimited, in_memory, plain, tfds
from cnntrans_tf.data.formats.folder import open_folder
from cnntrans_tf.data.formats.json_rows import open_json
from cnntrans_tf.data.formats.parquet import open_parquet
from cnntrans_tf.data.formats.workbook import open_workbook
from cnntrans_tf.data.table import Table
from cnntrans_tf.errors import InputError

_ENDINGS = {".csv": "csv", ".tsv": "tsv", ".tab": "tsv", ".parquet": "parquet"}
_ENDINGS |= dict.fromkeys([".json", ".jsonl", ".ndjson"], "json")
_SIGNATURES = {b"PAR1": "parquet", b"PK\x03\x04": "xlsx", b"\xd0\xcf\x11\xe0": "xls"}
_JSON = re.compile(r'\s*(\{\s*"[^\n]*"\s*:|\[\s*(\{|\[\s*["\d]|"[^\n]*"\s*[,\]]))')


def is_source(data: Any) -> bool:
    """Whether `data` is something that `open_table` takes, and not a list of texts."""
    tabular = in_memory.is_frame(data) or in_memory.is_dataset(data)
    return tabular or isinstance(data, str | os.PathLike)


def open_table(
    data: Any, dialect: Dialect | None = None, expected: Set[str] = frozenset(), use: str = "train"
) -> Table:
    """Opens a file, a folder, `-`, `tfds:NAME`, a pandas frame or a `tf.data` data set.

    Args:
        data: The source.
        dialect: What should not be guessed.
        expected: Simple names that mark a row as the header.
        use: `train`, `validation`, `test` or `predict`. It picks a TFDS split, and for `predict`
            a pipe is not kept in memory.
    """
    dialect = dialect or Dialect()
    if in_memory.is_frame(data):
        return in_memory.open_frame(data)
    if in_memory.is_dataset(data):
        return in_memory.open_dataset(data)
    if isinstance(data, str) and data.startswith(tfds.PREFIX):
        return tfds.open_tfds(data, use)
    if data != "-" and not os.path.lexists(data):
        hint = " If this is a text, put it in a list." * (" " in str(data))
        raise InputError(f"There is no file {str(data)!r:.200}. Check the path.{hint}")
    if Path(data).is_dir():
        return open_folder(Path(data), dialect.encoding)
    content = Content(Path(data), dialect.encoding, streaming=use == "predict")
    kind = dialect.format or _SIGNATURES.get(content.start[:4]) or _ENDINGS.get(suffix(Path(data)))
    if not content.start:
        raise InputError(f"{content.source} is empty. It needs one row for each text.")
    if kind == "xls":
        raise InputError(
            f"{content.source} is an old or encrypted Excel workbook. Save it as .xlsx or CSV."
        )
    if kind == "parquet":
        return open_parquet(content)
    if kind == "xlsx":
        return open_workbook(content, dialect, expected)
    return _open_text(content, kind, dialect, expected)


def _open_text(content: Content, kind: str | None, dialect: Dialect, expected: Set[str]) -> Table:
    if kind == "json" or (kind is None and _JSON.match(next(content.chunks())[:1000])):
        return open_json(content, dialect.header, expected)
    if kind in ("fasttext", "label-first", "lines"):
        return plain.open_plain(content, kind)
    head = delimited.head_lines(content)
    if kind is None and not dialect.separator and plain.is_fasttext(head):
        return plain.open_plain(content, "fasttext")
    if table := delimited.open_delimited(content, head, kind, dialect, expected):
        return table
    if plain.is_label_first(head):
        content.guesses.report("each line's first word is its label. --format lines says not.")
        return plain.open_plain(content, "label-first")
    content.guesses.report(
        "each line is one text. --format or --separator says otherwise.", logging.INFO
    )
    return plain.open_plain(content, "lines")
