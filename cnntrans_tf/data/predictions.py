"""Rows to predict, which stream through and come back with their answers."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

from cnntrans_tf.data.columns import expected_names, find_columns
from cnntrans_tf.data.dialect import Dialect
from cnntrans_tf.data.examples import Columns, Examples
from cnntrans_tf.data.opening import open_table
from cnntrans_tf.data.reading import texts_of
from cnntrans_tf.data.table import Row, Table
from cnntrans_tf.progress import log

CHUNK_ROWS = 4096
_CHUNK_CHARACTERS = 2**23


class RowsToPredict:
    """Opening a file reads it through, so that a bad row stops the work before it starts.

    `count` is None for a pipe, until it has been read.
    """

    def __init__(
        self,
        data: Any,
        columns: Columns | None = None,
        preferred: Columns | None = None,
        dialect: Dialect | None = None,
    ) -> None:
        self.table = open_table(data, dialect, expected_names(columns, preferred), "predict")
        self.columns = find_columns(self.table, columns or Columns(), preferred, labelled=False)
        self.count: int | None = None
        if self.table.release is None:
            self.count = sum(len(rows) for rows, _ in self._chunks(self.table.read()))

    def answered(
        self,
        added: Sequence[str],
        answer: Callable[[Examples], Mapping[str, Sequence[Any]]],
        during: AbstractContextManager[Any],
    ) -> Table:
        """The table with the `added` columns. Input columns of those names move aside."""
        table, moved = self.table, {}
        for name in added:
            moved[name] = f"input_{name}"
            while moved[name] in table.columns:
                moved[name] = f"input_{moved[name]}"
            if name in table.columns:
                log.warning("The input's column %r is kept as %r.", name, moved[name])

        def read() -> Iterator[tuple[int, Row]]:
            with during:
                yield from rows_with_answers()

        def rows_with_answers() -> Iterator[tuple[int, Row]]:
            count, blanks, first_blanks = 0, 0, []
            for rows, examples in self._chunks(table.stream()):
                answers = answer(examples)
                texts = zip(examples.texts, examples.pairs or itertools.repeat(""), strict=False)
                for place, ((number, row), pair) in enumerate(zip(rows, texts, strict=True)):
                    if not "".join(pair).strip() and (blanks := blanks + 1) <= 20:
                        first_blanks.append(number)
                    kept = {moved.get(key, key): value for key, value in row.items()}
                    yield number, kept | {name: answers[name][place] for name in added}
                count += len(rows)
            self.count = count
            if blanks:
                where = table.places(first_blanks, blanks)
                log.warning("%s: %d row(s) have no text, on %s.", table.source, blanks, where)

        columns = [*(moved.get(name, name) for name in table.columns), *added]
        schema = table.schema and [f.with_name(moved.get(f.name, f.name)) for f in table.schema]
        return dataclasses.replace(table, columns=columns, read=read, release=None, schema=schema)

    def _chunks(
        self, rows: Iterator[tuple[int, Row]]
    ) -> Iterator[tuple[list[tuple[int, Row]], Examples]]:
        chunk, size = [], 0
        for number, row in rows:
            chunk.append((number, row))
            size += sum(len(value) for value in row.values() if isinstance(value, str | bytes))
            if len(chunk) == CHUNK_ROWS or size > _CHUNK_CHARACTERS:
                yield chunk, texts_of(self.table, self.columns, chunk)
                chunk, size = [], 0
        if chunk:
            yield chunk, texts_of(self.table, self.columns, chunk)
