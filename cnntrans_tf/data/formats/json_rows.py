"""JSON and JSON Lines as a table, in each of the shapes that people and pandas write."""

import contextlib
import itertools
import json
import re
import shlex
from collections.abc import Iterator, Set
from typing import Any

from cnntrans_tf.data import limits
from cnntrans_tf.data.column_guesses import KNOWN, SPLITS, TEXTS, is_prose, repeats, simple
from cnntrans_tf.data.content import Content
from cnntrans_tf.data.dialect import Dialect
from cnntrans_tf.data.formats.grid import HEAD_RECORDS, find_layout, grid_table
from cnntrans_tf.data.table import SAMPLE_ROWS, Number, Row, Table, as_text, empty_error
from cnntrans_tf.errors import InputError

_DECODER = json.JSONDecoder(
    parse_int=Number,
    parse_float=Number,
    # Python writes a missing value as NaN, which JSON does not have.
    parse_constant=lambda name: None if name == "NaN" else name,
    strict=False,
)
_VALUE_START = re.compile(r"[^\s,\ufeff\x1a]")
_EXAMPLES = ("texts", "examples", "patterns", "utterances", "samples")  # A class's list of texts.
_ADVICE = 'Write one object on each line, such as {"text": "...", "label": "..."}.'


def open_json(content: Content, dialect: Dialect, expected: Set[str]) -> Table:
    """JSON Lines streams. Any other file is decoded whole."""
    rows = None if _has_lines(content) else _whole_rows(content, KNOWN | expected)
    unit = "line" if rows is None else "row"  # A list is often on one line.

    def items() -> Iterator[tuple[int, Any]]:
        if rows is not None:
            return enumerate(rows, 1)
        lines = enumerate(content.lines(), 1)
        return ((n, value) for n, line in lines for value in _decode(line, content.source, n))

    kind: type = type(next(items(), (0, {}))[1])

    def read() -> Iterator[tuple[int, Any]]:
        for number, item in items():
            if kind is str and (item is None or isinstance(item, str)):
                item = {"text": item}
            elif not isinstance(item, list if kind is list else dict):
                place = f"{content.source}, {unit} {number}"
                raise InputError(f"{place}: not a JSON object like the other rows. {_ADVICE}")
            yield from ((number, row) for row in _one_for_each_text(item))

    if kind is list:
        head = [(n, list(map(as_text, row))) for n, row in itertools.islice(read(), HEAD_RECORDS)]
        layout = find_layout(head, dialect.header, expected)
        return grid_table(content.guesses, "json", layout, read, unit, release=content.release)
    columns: dict[str, Any] = {}
    for _, row in itertools.islice(read(), SAMPLE_ROWS if content.release else None):
        columns |= row
        limits.check_width(len(columns), content.source)
    return Table(content.guesses, "json", list(columns), read, unit, release=content.release)


def _has_lines(content: Content) -> bool:
    """Whether the first line is a whole value, and another follows."""
    with contextlib.suppress(InputError, StopIteration):
        lines = filter(str.strip, content.lines())
        _decode(next(lines), content.source)
        return bool(next(lines))
    return False


def _decode(text: str, source: str, line: int = 1) -> list[Any]:
    """The values that follow each other in it."""
    values = []
    text = text.rstrip()
    end = 0
    try:
        while start := _VALUE_START.search(text, end):
            value, end = _DECODER.raw_decode(text, start.start())
            values.append(value)
        if text.count("[") + text.count("{") > limits.MAX_NESTING:
            _descend(values, limits.MAX_NESTING + 1)
    except RecursionError:
        limit = f"the limit of {limits.MAX_NESTING} levels"
        raise InputError(f"{source}, line {line}: JSON is nested deeper than {limit}.") from None
    except json.JSONDecodeError as error:
        place = f"{source}, line {line + error.lineno - 1}"
        raise InputError(f"{place}: not JSON ({error.msg}). {_ADVICE}") from error
    return values


def _descend(value: Any, levels: int) -> None:
    if isinstance(value, list | dict):
        if not levels:
            raise RecursionError
        for item in value.values() if isinstance(value, dict) else value:
            _descend(item, levels - 1)


def _whole_rows(content: Content, known: Set[str]) -> list[Any]:
    chunks = []
    size = 0
    for chunk in content.chunks():
        chunks.append(chunk)
        size += len(chunk)
        if size > limits.MAX_JSON:
            raise InputError(
                f"{content.source} is over the limit of {limits.MAX_JSON:,} characters. {_ADVICE}"
            )
    values = _decode("".join(chunks), content.source)
    if not values:
        raise empty_error(content.source)
    if len(values) == 1 and isinstance(values[0], dict):
        return _unwrap(values[0], content.source, known) or values
    return values[0] if len(values) == 1 and isinstance(values[0], list) else values


def _one_for_each_text(item: Any) -> list[Any]:
    """An object that lists a class's texts makes a row of each."""
    for key in _EXAMPLES if isinstance(item, dict) and "text" not in item else ():
        if isinstance(texts := item.get(key), list):
            shared = {name: value for name, value in item.items() if not isinstance(value, list)}
            return [shared | (each if isinstance(each, dict) else {"text": each}) for each in texts]
    return [item]


def _unwrap(whole: Row, source: str, known: Set[str]) -> list[Any] | None:
    """The rows inside a file's only object, or None if that is itself a row."""
    values = list(whole.values())
    if not whole or any(simple(k) in TEXTS and isinstance(v, str) for k, v in whole.items()):
        return None
    names = whole.get("columns")
    data = whole.get("data")
    if isinstance(names, list) and isinstance(data, list):
        if all(isinstance(row, list) and len(row) == len(names) for row in data):
            return [dict(zip(map(as_text, names), row, strict=True)) for row in data]
        raise InputError(f"{source}: each row of 'data' needs one value for each of 'columns'.")
    lists = [k for k, v in whole.items() if v and isinstance(v, list) and isinstance(v[0], dict)]
    splits = [key for key in whole if key.lower() in SPLITS]
    if len(lists) > 1 or len(splits) > 1:
        keys = splits if len(splits) > 1 else lists
        command = shlex.join(["jq", f".[{json.dumps(keys[0])}]", source])
        raise InputError(
            f"{source} has rows under each of {keys!r:.100}. Save each as a file of its own, as "
            f"in: {command} > part.json"
        )
    if lists:
        return list(whole[lists[0]])
    if all(isinstance(value, list) for value in values):
        return _from_lists(whole, source, known)
    if not all(isinstance(value, dict) for value in values):
        return None
    if not any(simple(name) in known for name in whole) and not "".join(values[0]).isdecimal():
        return values
    limits.check_width(len(whole), source)
    keys = list(dict.fromkeys(key for column in values for key in column))
    return [{name: column[key] for name, column in whole.items() if key in column} for key in keys]


def _from_lists(whole: Row, source: str, known: Set[str]) -> list[Row]:
    """Each list is a column, or else the texts of a class."""
    lists = [list(map(as_text, values)) for values in whole.values()]
    are_even = len(set(map(len, lists))) == 1
    are_texts = not are_even or all(is_prose(texts) and not repeats(texts) for texts in lists)
    if len(lists) > 1 and are_texts and not all(simple(name) in known for name in whole):
        return [{"text": text, "label": name} for name, texts in whole.items() for text in texts]
    if not are_even:
        raise InputError(f"{source}: its lists differ in length. {_ADVICE}")
    return [dict(zip(whole, row, strict=True)) for row in zip(*whole.values(), strict=True)]
