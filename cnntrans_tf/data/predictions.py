"""Adding predictions to the rows that they are for."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from cnntrans_tf.data.tables import Table
from cnntrans_tf.progress import log


def with_predictions(table: Table, added: Mapping[str, Sequence[Any]]) -> Table:
    """The rows plus the `added` columns. Input columns of those names move aside."""
    names = {name: name for name in table.columns}
    for name in added:
        if name in names:
            while names[name] in table.columns:
                names[name] = f"input_{names[name]}"
            log.warning("The input's column %r is kept as %r.", name, names[name])
    rows = [
        {
            **{names[key]: value for key, value in row.items()},
            **dict(zip(added, values, strict=True)),
        }
        for row, *values in zip(table.rows, *added.values(), strict=True)
    ]
    return dataclasses.replace(table, columns=[*names.values(), *added], rows=rows)
