"""JSON and JSON Lines as a table, in each of the shapes that people and pandas write."""

import itertools
from collections.abc import Iterator, Set
from typing import Any

from cnntrans_tf.data import limits
from cnntrans_tf.data.column_names import KNOWN, TEXTS, simple
from cnntrans_tf.data.content import Content
from cnntrans_tf.data.dialect import Dialect
from cnntrans_tf.data.formats.grid import HEAD_RECORDS, find_layout, grid_table
from cnntrans_tf.data.formats.json_values import JsonValues
from cnntrans_tf.data.guesses import empty_error
from cnntrans_tf.data.table import SAMPLE_ROWS, Row, Table, as_text
from cnntrans_tf.errors import InputError


def open_json(content: Content, dialect: Dialect, expected: Set[str]) -> Table:
    values = JsonValues(content)
    first = [value for _, value in itertools.islice(values, 2)]
    if not first:
        raise empty_error(content.source)
    inner = None
    if len(first) == 1 and not values.is_list and isinstance(first[0], dict):
        inner = _unwrap(first[0], content.source, KNOWN | expected)
    # A list is often on one line, so its rows are counted instead.
    unit = "line" if inner is None and not values.is_list else "row"

    def items() -> Iterator[tuple[int, Any]]:
        if unit == "line":
            return iter(JsonValues(content))
        return enumerate((v for _, v in JsonValues(content)) if inner is None else inner, 1)

    kind: type = type(next(items(), (0, {}))[1])

    def read() -> Iterator[tuple[int, Any]]:
        for number, item in items():
            if kind is str and (item is None or isinstance(item, str)):
                item = {"text": item}
            elif not isinstance(item, list if kind is list else dict):
                raise InputError(
                    f"{content.source}, {unit} {number}: not a JSON object like the other rows. "
                    'Write each as {"text": "...", "label": "..."}.'
                )
            yield number, item

    if kind is list:
        head = [(n, list(map(as_text, row))) for n, row in itertools.islice(read(), HEAD_RECORDS)]
        layout = find_layout(head, dialect.header, expected)
        return grid_table(content.guesses, "json", layout, read, unit, release=content.release)
    columns: dict[str, Any] = {}
    for _, row in itertools.islice(read(), SAMPLE_ROWS if content.release else None):
        columns |= row
        limits.check_width(len(columns), content.source)
    return Table(content.guesses, "json", list(columns), read, unit, release=content.release)


def _unwrap(whole: Row, source: str, known: Set[str]) -> list[Any] | None:
    """The rows inside a file's only object, or None if that is itself a row."""
    values = list(whole.values())
    if not whole or any(simple(k) in TEXTS and isinstance(v, str) for k, v in whole.items()):
        return None
    names, data = whole.get("columns"), whole.get("data")
    if isinstance(names, list) and isinstance(data, list):
        if all(isinstance(row, list) and len(row) == len(names) for row in data):
            return [dict(zip(map(as_text, names), row, strict=True)) for row in data]
        raise InputError(f"{source}: each row of 'data' needs one value for each of 'columns'.")
    lists = [k for k, v in whole.items() if v and isinstance(v, list) and isinstance(v[0], dict)]
    if len(lists) > 1:
        raise InputError(
            f"{source} has rows under each of {lists!r:.100}. Save each list as a file of its own."
        )
    if lists:
        return list(whole[lists[0]])
    if all(isinstance(value, list) for value in values):
        if len(set(map(len, values))) > 1:
            raise InputError(f"{source}: its lists differ in length. Give one object for each row.")
        return [dict(zip(whole, row, strict=True)) for row in zip(*values, strict=True)]
    if not all(isinstance(value, dict) for value in values):
        return None
    if not any(simple(name) in known for name in whole) and not "".join(values[0]).isdecimal():
        return values
    limits.check_width(len(whole), source)
    keys = dict.fromkeys(key for column in values for key in column)
    return [{name: column[key] for name, column in whole.items() if key in column} for key in keys]
