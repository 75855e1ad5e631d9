"""The exports of labelling tools. Each module `matches` its tool's table, and `convert`s it."""

import dataclasses
import logging

from cnntrans_tf.data.table import Table
from cnntrans_tf.data.tools import doccano, label_studio, prodigy, spacy

TOOLS = {"label-studio": label_studio, "prodigy": prodigy, "doccano": doccano, "spacy": spacy}


def read_as_export(table: Table, named: str | None, labelled: bool) -> Table:
    """`named` is the format that the user gave. Rows that are not `labelled` keep every cell."""
    found = next((name for name, tool in TOOLS.items() if tool.matches(table)), None)
    if named and named not in TOOLS:
        if found and labelled:
            table.guesses.report(f"it looks like --format {found}, and is read as plain {named}.")
        return table
    if (name := named or found) is None:
        return table
    if not named:
        table.guesses.report(f"reading it as {name}. --format says otherwise.", logging.INFO)
    return dataclasses.replace(TOOLS[name].convert(table, labelled), format=name)
