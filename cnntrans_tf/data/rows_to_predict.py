"""Rows to predict, which stream through and come back with their predictions."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence

from cnntrans_tf.data.cells import Cells
from cnntrans_tf.data.columns import Columns, expected_names, find_columns
from cnntrans_tf.data.dialect import Dialect
from cnntrans_tf.data.examples import Examples
from cnntrans_tf.data.opening import Source, open_table
from cnntrans_tf.data.reading import from_cells
from cnntrans_tf.data.table import Row, Table
from cnntrans_tf.runtime.progress import log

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

    def with_columns(
        self, added: Sequence[str], predict: Callable[[Examples], Mapping[str, Sequence[object]]]
    ) -> Table:
        """The table with the `added` columns. Input columns of those names move aside."""
        table = self.table
        moved = table.make_room(added)

        def read() -> Iterator[tuple[int, Row]]:
            count = blanks = 0
            first_blanks: list[int] = []
            for rows, examples in self.chunks():
                predictions = predict(examples)
                texts = examples.text_columns
                for place, (number, row) in enumerate(rows):
                    if not any(column[place].strip() for column in texts):
                        blanks += 1
                        first_blanks = [*first_blanks, number][:20]
                    kept = {moved.get(key, key): value for key, value in row.items()}
                    yield number, kept | {name: predictions[name][place] for name in added}
                count += len(rows)
            self.count = count
            if blanks:
                where = table.places(first_blanks, blanks)
                log.warning("%s: %d row(s) have no text, on %s.", table.source, blanks, where)

        columns = [*(moved.get(name, name) for name in table.columns), *added]
        schema = [field.with_name(moved.get(field.name, field.name)) for field in table.schema]
        return dataclasses.replace(table, columns=columns, read=read, release=None, schema=schema)

    def chunks(self) -> Iterator[tuple[list[tuple[int, Row]], Examples]]:
        """Some numbered rows at a time, with their texts. A pipe gives them only once."""
        return self._chunks(self.table.stream())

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
            yield chunk, from_cells(Cells(self.table, self.columns, chunk))
