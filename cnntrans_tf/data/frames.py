"""Tables in memory: pandas's, and through Arrow those of polars, Hugging Face and others."""

import sys
from typing import Any, TypeAlias

from cnntrans_tf.data import formats
from cnntrans_tf.data.table import Table, as_cell
from cnntrans_tf.errors import InputError

Frame: TypeAlias = Any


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
