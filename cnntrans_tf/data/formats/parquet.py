"""Parquet, a few rows at a time."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Set
from pathlib import Path

import pyarrow as pa
from pyarrow import parquet

from cnntrans_tf.data import limits
from cnntrans_tf.data.content import Content
from cnntrans_tf.data.dialect import Dialect
from cnntrans_tf.data.formats.arrow import python_values, with_class_names
from cnntrans_tf.data.table import Row, Table, as_text, distinct_names
from cnntrans_tf.errors import InputError

_BATCH_ROWS = 4096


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
            for batch in file.iter_batches(_BATCH_ROWS, use_threads=False):
                columns = [python_values(column) for column in batch.columns]
                sizes = [len(cell) for cell in itertools.chain(*columns) if isinstance(cell, str)]
                size += sum(sizes)
                limits.check_field(max(sizes, default=0), f"{source}, row {number} or after")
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


def write_parquet(
    path: Path, columns: list[str], rows: Iterator[Row], schema: Iterable[pa.Field]
) -> None:
    """Columns in `schema` keep their types. Of the others, floats stay so and the rest are text.

    A column whose first rows are all lists is one of lists of texts.
    """
    batch = list(itertools.islice(rows, _BATCH_ROWS))
    kept = {field.name: field.type for field in schema}
    for name in columns:
        if name not in kept and batch and isinstance(batch[0].get(name), float):
            kept[name] = pa.float64()
    lists = {n for n in columns if batch and all(isinstance(row.get(n), list) for row in batch)}
    plain = {name: pa.list_(pa.string()) if name in lists else pa.string() for name in columns}
    types = pa.schema([(name, kept.get(name, plain[name])) for name in columns])

    def cell(name: str, value: object) -> object:
        if name in kept or value is None:
            return value
        if name in lists:
            return list(map(_encoded, value if isinstance(value, list) else [value]))
        return _encoded(value)

    with parquet.ParquetWriter(path, types) as writer:
        while batch:
            values = {name: [cell(name, row.get(name)) for row in batch] for name in columns}
            writer.write_table(pa.table(values, types))
            batch = list(itertools.islice(rows, _BATCH_ROWS))


def _encoded(value: object) -> bytes:
    return as_text(value).encode("utf-8", "backslashreplace")
