"""Any source to a `Table`: the one place that tells formats apart."""

import dataclasses
import itertools
import logging
import os
import pkgutil
import re
import sys
from collections.abc import Set
from pathlib import Path
from typing import Any, TypeAlias

from cnntrans_tf.data import formats
from cnntrans_tf.data.content import Content, suffix
from cnntrans_tf.data.dialect import FORMATS, Dialect
from cnntrans_tf.data.formats import delimited, plain
from cnntrans_tf.data.formats.folder import open_folder
from cnntrans_tf.data.table import Table, as_cell, empty_error
from cnntrans_tf.data.tools import TOOLS, read_as_export
from cnntrans_tf.errors import InputError, option, require_extra
from cnntrans_tf.runtime.startup import import_tensorflow
from cnntrans_tf.storage.paths import local_path

# A file, a folder, `-`, `tfds:NAME`, a frame or a `tf.data` data set.
Source: TypeAlias = Any

# Formats that are not read: their endings, how they start, and what to do.
_REFUSED = [
    ((), rb"\xd0\xcf\x11\xe0", "an old or encrypted Excel workbook. Save it as .xlsx or CSV"),
    ((".yml", ".yaml"), rb"(?ms)version:.*^nlu:", "YAML. Write its rows as CSV or JSON"),
    ((".arff",), rb"(?i)(?:%.*+|\s++)*+@relation ", "Weka's ARFF. Save it from Weka as CSV"),
]
_JSON = re.compile(r'\s*(\{\s*"[^\n]*"\s*:|\[\s*(\{|\[\s*["\d]|"[^\n]*"\s*[,\]]))')

Frame: TypeAlias = Any


def is_dataset(data: object) -> bool:
    tensorflow = sys.modules.get("tensorflow")
    return tensorflow is not None and isinstance(data, tensorflow.data.Dataset)


def is_source(data: object) -> bool:
    """Whether `data` is something that `open_table` takes, and not a list of texts."""
    return is_frame(data) or is_dataset(data) or isinstance(data, str | os.PathLike)


def open_table(
    data: Source,
    dialect: Dialect | None = None,
    expected: Set[str] = frozenset(),
    use: str = "train",
) -> Table:
    """`expected` are simple names that mark a row as the header.

    `use` is `train`, `validation`, `test` or `predict`. It picks a TFDS split, and for `predict` a
    pipe is not kept in memory.
    """
    if isinstance(data, Table):
        return data
    dialect = dialect or Dialect()
    named = dialect.format
    if named in TOOLS:
        dialect = dataclasses.replace(dialect, format=None)
    return read_as_export(_open(data, dialect, expected, use), named, labelled=use != "predict")


def _open(data: Source, dialect: Dialect, expected: Set[str], use: str) -> Table:
    if is_frame(data):
        return open_frame(data)
    if is_dataset(data):
        return formats.tf_data.open_dataset(data)
    if isinstance(data, str) and data.startswith("tfds:"):
        require_extra("Reading TensorFlow Datasets", "tfds", "tensorflow_datasets")
        import_tensorflow()
        return formats.tfds.open_tfds(data, use)
    if data != "-" and " " not in str(data):  # A text may start with an address.
        data = local_path(data)
    if data != "-" and not os.path.lexists(data):
        advice = " If this is a text, use --input, or in Python put it in a list."
        hint = advice if " " in str(data) else ""
        raise InputError(f"There is no file {str(data)!r:.200}. Check the path.{hint}")
    if Path(data).is_dir():
        return open_folder(Path(data), dialect.encoding)
    content = Content(Path(data), dialect.encoding, streaming=use == "predict")
    if not content.start:
        raise empty_error(content.source)
    name = dialect.format or _declared_format(content) or _guess_format(content, dialect, expected)
    if name is None:
        return delimited.open_delimited(content, dialect, expected)
    reader = pkgutil.resolve_name(f"{formats.__name__}.{FORMATS[name].reader}")
    return reader(content, dataclasses.replace(dialect, format=name), expected)


def _declared_format(content: Content) -> str | None:
    """What the first bytes say, or else the name."""
    ending = suffix(content.path)
    for endings, start, advice in _REFUSED:
        if ending in endings or re.match(start, content.start):
            raise InputError(f"{content.source} is not read, since it is {advice}.")
    signed = (name for name, kind in FORMATS.items() if kind.signature == content.start[:4])
    named = (name for name, kind in FORMATS.items() if ending in kind.endings)
    name = next(itertools.chain(signed, named), None)
    is_fasttext = name in ("csv", "tsv") and plain.is_fasttext(delimited.head_lines(content))
    return "fasttext" if is_fasttext else name


def _guess_format(content: Content, dialect: Dialect, expected: Set[str]) -> str | None:
    """What the first lines look like. None is a table, whose separator is still to be found."""
    if _JSON.match(next(content.chunks())[:1000]):
        return "json"
    head = delimited.head_lines(content)
    if not dialect.separator and plain.is_fasttext(head):
        return "fasttext"
    if delimited.is_table(head, dialect, expected):
        return None
    if plain.is_label_first(head):
        content.guesses.report(
            f"each line's first word is its label. {option('format', 'lines')} says not."
        )
        return "label-first"
    guess = f"each line is one text. {option('format')} or {option('separator')} says otherwise."
    content.guesses.report(guess, logging.INFO)
    return "lines"


def _is_instance(data: object, module: str, *names: str) -> bool:
    """`isinstance` for a library that may not be imported, or installed."""
    return any(isinstance(data, getattr(sys.modules.get(module), name, ())) for name in names)


def is_frame(data: object) -> bool:
    if _is_instance(data, "datasets", "DatasetDict", "IterableDatasetDict"):
        raise InputError("This is a DatasetDict. Give one of its splits, as in data['train'].")
    # A single column has an Arrow stream too.
    is_arrow = hasattr(type(data), "__arrow_c_stream__") and hasattr(type(data), "columns")
    return is_arrow or _is_pandas(data) or _is_hugging_face(data)


def own_names(frame: Frame) -> list[str] | None:
    """None for pandas's numbered columns, which scikit-learn takes by their places."""
    is_numbered = _is_pandas(frame) and not all(isinstance(name, str) for name in frame.columns)
    return None if is_numbered else column_names(frame)


def column_names(frame: Frame) -> list[str]:
    if _is_pandas(frame) or not hasattr(frame, "column_names"):
        return list(map(str, frame.columns))
    return frame.column_names or open_frame(frame).columns  # A stream may not know its own.


def open_frame(frame: Frame) -> Table:
    if not _is_pandas(frame):
        return formats.arrow.open_arrow(frame, _is_hugging_face(frame))
    cells = frame.astype(object).where(frame.notna(), None).to_numpy()
    return Table.of_cells(column_names(frame), (map(as_cell, row) for row in cells))


def _is_pandas(data: object) -> bool:
    return _is_instance(data, "pandas", "DataFrame")


def _is_hugging_face(data: object) -> bool:
    return _is_instance(data, "datasets", "Dataset", "IterableDataset")
