"""Arrow's tables, in memory or in Parquet, with the names of Hugging Face's `ClassLabel`s."""

import contextlib
import itertools
import json
from collections.abc import Iterator, Set
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from cnntrans_tf.data import limits
from cnntrans_tf.data.content import Content
from cnntrans_tf.data.dialect import Dialect
from cnntrans_tf.data.table import Row, Table, class_name, distinct_names
from cnntrans_tf.errors import InputError

BATCH_ROWS = 4096


def open_arrow(frame: Any, is_hugging_face: bool) -> Table:
    if not is_hugging_face:
        table = pa.table(frame)
    elif batches := list(frame.with_format("arrow").iter(BATCH_ROWS)):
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


def open_parquet(content: Content, dialect: Dialect, expected: Set[str]) -> Table:
    source = content.source
    stream = content.seekable()
    stored = stream.seek(0, 2)
    with _errors(source):
        file = parquet.ParquetFile(stream)
        schema = file.schema_arrow
        facts = file.metadata
        limits.check_width(facts.num_columns, source)
        groups = map(facts.row_group, range(facts.num_row_groups))
        stated = sum(group.total_byte_size for group in groups)
        limits.check_expansion(stated + 8 * facts.num_rows * facts.num_columns, stored, source)
    names = distinct_names(schema.names)

    def read() -> Iterator[tuple[int, Row]]:
        # As dictionaries, rows that share one long text do not each get a copy before the check.
        number = 1
        size = 0
        with _errors(source):
            file = parquet.ParquetFile(stream, read_dictionary=[leaf.path for leaf in facts.schema])
            for batch in file.iter_batches(BATCH_ROWS, use_threads=False):
                columns = [python_values(column) for column in batch.columns]
                size += sum(len(x) for x in itertools.chain(*columns) if isinstance(x, str))
                limits.check_expansion(size, stored, source)
                for cells in zip(*columns, strict=True):
                    yield number, dict(zip(names, cells, strict=True))
                    number += 1

    table = Table(content.guesses, "parquet", names, read, "row", schema=schema)
    return with_class_names(table, schema)


@contextlib.contextmanager
def _errors(source: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError, OverflowError, KeyError) as error:
        raise InputError(
            f"{source} is not a sound Parquet file ({error!s:.100}). Get or write it again."
        ) from error
