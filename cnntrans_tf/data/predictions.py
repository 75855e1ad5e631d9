"""Adding predictions to the rows that they are for."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from cnntrans_tf.data.tables import Table
from cnntrans_tf.progress import log

_ADDED = ("prediction", "confidence")


def with_predictions(table: Table, probabilities: np.ndarray, classes: Sequence[Any]) -> Table:
    """The rows plus `prediction` and `confidence`. Input columns of those names move aside."""
    names = {name: name for name in table.columns}
    for name in _ADDED:
        if name in names:
            while names[name] in table.columns:
                names[name] = f"input_{names[name]}"
            log.warning("The input's column %r is kept as %r.", name, names[name])
    rows = [
        {
            **{names[key]: value for key, value in row.items()},
            "prediction": classes[scores.argmax()],
            "confidence": round(float(scores.max()), 6),
        }
        for row, scores in zip(table.rows, probabilities, strict=True)
    ]
    return dataclasses.replace(table, columns=[*names.values(), *_ADDED], rows=rows)
