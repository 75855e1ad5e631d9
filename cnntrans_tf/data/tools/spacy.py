"""spaCy's `cats`: an object with a 0 or a 1 for each label."""

from cnntrans_tf.data.table import Table
from cnntrans_tf.errors import InputError


def matches(table: Table) -> bool:
    if "cats" not in table.columns:
        return False
    cells = (row.get("cats") for row in table.sample)
    return any(isinstance(cell, dict) or str(cell).startswith("{") for cell in cells)


def convert(table: Table, labelled: bool) -> Table:
    if labelled and "cats" not in table.columns:
        raise InputError(f"{table.source} has no 'cats', so it is not spaCy's. Check --format.")
    return table.mapped(roles={"label": ["cats"]})
