"""A cell that lists labels, in each way that tools and people write one."""

import ast
import contextlib
import json
import re
from typing import Any

from cnntrans_tf.data.labels import folded
from cnntrans_tf.data.table import as_text

YES = {"1", "true", "yes", "y", "x", "✓", "✔"}
NO = {"0", "false", "no", "n", ""}
_ITEM = re.compile(r"""'([^']*)'|"([^"]*)"|(-?\d++(?:\.\d*+)?(?:e[-+]?\d+)?|True|False)""")
# As Python or NumPy prints a list, a tuple or a set. NumPy leaves the commas out.
_PRINTED = re.compile(rf"[\[({{]\s*(?:(?:{_ITEM.pattern})(?:[\s,]++|(?=.$)))*+[\])}}]")
_BARE_VECTOR = re.compile(r"[01](?:[,;| ] ?[01]){2,}")


class UnreadableObject(ValueError):
    """Its message says what the cell holds."""


def listed_labels(cell: object) -> list[Any] | None:
    """None if the cell is a plain value.

    >>> listed_labels("['a' 'b']"), listed_labels({"a": 1.0, "b": 0.0}), listed_labels("[none]")
    (['a', 'b'], ['a'], None)
    """
    value = decoded(cell)
    if not isinstance(value, list | dict | bytes):
        return None
    labels = []
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, list | bytes):
            kind = "a list of lists" if isinstance(item, list) else "bytes that are not UTF-8"
            raise UnreadableObject(kind)
        labels += _from_object(item) if isinstance(item, dict) else [item]
    return [label for label in labels if as_text(label).strip()]


def decoded(cell: object) -> object:
    """The list or object that a cell holds, also where that is written as text."""
    if not isinstance(cell, str):
        return cell
    text = cell.strip()
    if text.startswith("__label__"):
        return [label.strip(" ,") for label in text.split("__label__")]
    if _BARE_VECTOR.fullmatch(text):
        return re.findall("[01]", text)
    if not text.startswith(("[", "{", "(")) or (text[0] == "(" and "," not in text):
        return text
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(text, parse_int=str, parse_float=str)
    if _PRINTED.fullmatch(text):
        return [one or two or bare.rstrip(".") for one, two, bare in _ITEM.findall(text)]
    with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return ast.literal_eval(text)
    return text


def _from_object(value: dict[str, Any]) -> list[Any]:
    if isinstance(value.get("cats"), dict):
        value = value["cats"]
    if isinstance(value.get("choices"), list):
        return value["choices"]
    if isinstance(paths := value.get("taxonomy"), list):
        return ["/".join(map(as_text, p)) if isinstance(p, list) else p for p in paths]
    if value.keys() == {"rating"}:
        return [value["rating"]]
    marks = {as_text(name): folded(as_text(mark)) for name, mark in value.items()}
    for name, mark in marks.items():
        if mark not in YES and mark not in NO:
            raise UnreadableObject(f"{mark!r:.40} for {name!r:.40}, which is neither 0 nor 1")
    return [name for name, mark in marks.items() if mark in YES]
