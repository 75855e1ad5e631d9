"""Any table that gives an Arrow stream, with the names of Hugging Face's `ClassLabel`s."""

import contextlib
import json
from typing import Any

import pyarrow as pa

from cnntrans_tf.data.table import Row, Table, class_name
from cnntrans_tf.errors import InputError

_BATCH_ROWS = 4096


def open_arrow(frame: Any, is_hugging_face: bool) -> Table:
    if not is_hugging_face:
        table = pa.table(frame)
    elif batches := list(frame.with_format("arrow").iter(_BATCH_ROWS)):
        table = pa.concat_tables(batches)  # Its own table would ignore a shuffle or a selection.
    else:
        raise InputError("The data set is empty. Give at least one text.")
    columns = ([v for chunk in each.chunks for v in python_values(chunk)] for each in table.columns)
    rows = Table.of_cells(table.column_names, zip(*columns, strict=True))
    return with_class_names(rows, table.schema)


def with_class_names(table: Table, schema: pa.Schema) -> Table:
    classes = _class_names(schema)

    def named(row: Row) -> Row:
        return row | {column: class_name(row[column], names) for column, names in classes.items()}

    types = [field for field in table.schema if field.name not in classes]
    labels = ["label"] if "label" in classes else list(classes)
    return table.mapped(named, roles={"label": labels}, schema=types) if classes else table


def python_values(column: pa.Array) -> list[Any]:
    if pa.types.is_dictionary(column.type):
        used = column.indices.unique().drop_null()
        names = python_values(column.dictionary.take(used))
        values = dict(zip(used.to_pylist(), names, strict=True))
        return list(map(values.get, column.indices.to_pylist()))
    if pa.types.is_float32(column.type):  # Or 0.1 would come back as 0.10000000149.
        column = column.cast(pa.string()).cast(pa.float64())
    if pa.types.is_binary(column.type):
        with contextlib.suppress(pa.ArrowInvalid):
            column = column.cast(pa.string())
    return list(column.to_pylist())


def _class_names(schema: pa.Schema) -> dict[str, list[str]]:
    """By column. A list of labels has its own feature under `feature`."""
    facts = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    found = {}
    for column, feature in facts.get("info", {}).get("features", {}).items():
        inner = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
        if inner.get("_type") == "ClassLabel" and column in schema.names:
            found[column] = inner["names"]
    return found
