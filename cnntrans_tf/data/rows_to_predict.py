"""Rows to predict, which stream through in chunks."""

import itertools
from collections.abc import Iterator

from cnntrans_tf.data.cells import Cells
from cnntrans_tf.data.columns import Columns, expected_names, find_columns
from cnntrans_tf.data.dialect import Dialect
from cnntrans_tf.data.examples import Examples
from cnntrans_tf.data.opening import Source, open_table
from cnntrans_tf.data.table import Row

CHUNK_ROWS = 4096
_CHUNK_CHARACTERS = 2**23


class RowsToPredict:
    """Opening a file reads it through, so that a bad row stops the work before it starts.

    `count` is None for a pipe, until it has been read.
    """

    def __init__(
        self,
        data: Source,
        columns: Columns | None = None,
        preferred: Columns | None = None,
        dialect: Dialect | None = None,
    ) -> None:
        self.table = open_table(data, dialect, expected_names(columns, preferred), "predict")
        self.columns = find_columns(self.table, columns, preferred, labelled=False)
        self.count: int | None = None
        if self.table.release is None:
            self.count = sum(len(rows) for rows, _ in self._chunks(self.table.read()))

    def chunks(self) -> Iterator[tuple[list[tuple[int, Row]], Examples]]:
        """Some numbered rows at a time, with their texts. A pipe gives them only once."""
        count = 0
        for rows, examples in self._chunks(self.table.stream()):
            count += len(rows)
            yield rows, examples
        self.count = count

    def _chunks(
        self, rows: Iterator[tuple[int, Row]]
    ) -> Iterator[tuple[list[tuple[int, Row]], Examples]]:
        for first in rows:
            chunk = []
            size = 0
            for number, row in itertools.chain([first], rows):
                chunk.append((number, row))
                size += sum(len(value) for value in row.values() if isinstance(value, str | bytes))
                if len(chunk) == CHUNK_ROWS or size > _CHUNK_CHARACTERS:
                    break
            yield chunk, Cells(self.table, self.columns, chunk).examples()
