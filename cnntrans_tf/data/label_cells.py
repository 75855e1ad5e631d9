"""A table's label cells: one label each, or lists in the ways that tools and people write."""

import ast
import collections
import contextlib
import functools
import json
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from cnntrans_tf.data.labels import as_labels, as_tuples, folded, guessed_task, vectors_as_matrix
from cnntrans_tf.data.numbers import are_scores, read_numbers
from cnntrans_tf.data.table import Table, as_text
from cnntrans_tf.errors import InputError, option
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.tasks import MULTI_LABEL, SINGLE_LABEL
from cnntrans_tf.tasks.ordinal import ORDINAL
from cnntrans_tf.tasks.regression import REGRESSION
from cnntrans_tf.tasks.task import Task

# `#` and `+` only join where they stand between two names, so that "C#" and "C++" stay whole.
_SEPARATORS = {",": ",", "|": r"\|", ";": ";", "\n": r"[\r\n]+", "#": r"(?<=\S)#(?=[^#\s])"}
# Names often hold these, as "not spam" does. So nearly all their parts must also stand alone.
_IN_NAMES = {"+": r"(?<=\S) ?\+ ?(?=[^+\s])", " ": r"\s+"}
_BRACKETED = re.compile(r"\[[^\[\]]*\]|\{[^{}]*\}")
Lists = list[list[Any] | None]  # For each row, what its cell lists.

YES = {"1", "true", "yes", "y", "x", "✓", "✔"}
NO = {"0", "false", "no", "n", ""}
_ITEM = re.compile(r"""'([^']*)'|"([^"]*)"|(-?\d++(?:\.\d*+)?(?:e[-+]?\d+)?|True|False)""")
# As Python or NumPy prints a list, a tuple or a set. NumPy leaves the commas out.
_PRINTED = re.compile(rf"[\[({{]\s*(?:(?:{_ITEM.pattern})(?:[\s,]++|(?=.$)))*+[\])}}]")
_BARE_VECTOR = re.compile(r"[01](?:[,;| ] ?[01]){2,}")


def read_labels(
    table: Table, values: list[Any], task: Task | None, exact: bool, place: Callable[[int], str]
) -> tuple[np.ndarray, Task]:
    """From each row's label cell. Where the `task` is open, the cells decide."""
    is_plain = not any(isinstance(value, list | dict) for value in values)
    if task is None and is_plain and are_scores(values):
        task = None if _separator(list(map(as_text, values)), required=False) else REGRESSION
    if task == REGRESSION:
        return read_numbers(values, place), task
    stated = task
    task = SINGLE_LABEL if task == ORDINAL else task
    lists = cell_lists(values, task, place)
    are_lists = [row is not None for row in lists]
    needs_parsing = task == MULTI_LABEL or any(are_lists) or table.label_separator
    # In Python, labels keep their type and are taken as they are.
    if table.typed and not (needs_parsing and any(isinstance(value, str) for value in values)):
        labels = as_labels(lists if all(are_lists) else values, task or SINGLE_LABEL)
    else:
        labels = _named_labels(table, values, lists, task, exact)
    if set(labels) <= {"-1", "-1.0", -1}:
        raise InputError(
            f"Every label in {table.source} is -1, the mark of an unlabelled split. "
            "It can be given to predict, but training and scoring need real labels."
        )
    return labels, guessed_task(labels, stated)


def cell_lists(cells: list[Any], task: Task | None, place: Callable[[int], str]) -> Lists:
    """A 0/1 vector lists the places of its ones."""
    lists: Lists = []
    for row, cell in enumerate(cells):
        try:
            lists.append(listed_labels(cell))
        except UnreadableObject as error:
            if task != SINGLE_LABEL or not isinstance(cell, str):
                raise InputError(
                    f"{place(row)}: the label holds {error}. Give a name, a list of names, or a 0 "
                    f"or a 1 for each name, or choose another column with {option('label')}."
                ) from None
            lists.append(None)
    plain = [row for row in range(len(cells)) if lists[row] is None]
    texts = [as_text(cells[row]).strip() for row in plain]
    if all(map(_BRACKETED.fullmatch, texts)):  # Lists without quotes, as in [fees, post].
        separator = _separator([text[1:-1] for text in texts], required=True)
        for row, text in zip(plain, texts, strict=True):
            lists[row] = _split(text[1:-1], separator)
    matrix = vectors_as_matrix(lists, place)
    return lists if matrix is None else [np.flatnonzero(row).tolist() for row in matrix]


def _named_labels(
    table: Table, values: list[Any], lists: Lists, task: Task | None, exact: bool
) -> np.ndarray:
    """Strings, or tuples of them."""
    separator = table.label_separator
    merged = functools.partial(merge_spellings, source=table.source, exact=exact)
    if task == SINGLE_LABEL:
        return np.array(merged(list(map(_whole, values, lists))), object)
    if separator is None and all(row is None for row in lists):
        texts = list(map(as_text, values))
        separator = _separator(texts, required=task == MULTI_LABEL)
        if separator is None and task is None:
            return np.array(merged(texts), object)
    rows = [
        _split(as_text(cell), separator) if row is None else list(map(as_text, row))
        for cell, row in zip(values, lists, strict=True)
    ]
    names = iter(merged([name for row in rows for name in row]))
    rows = [[next(names) for _ in row] for row in rows]
    if task is None and all(len(row) == 1 for row in rows):
        return np.array([row[0] for row in rows], object)
    if task is None and separator and not any(lists):
        log.warning(
            f"{table.source}: reading several labels in a row, split at {separator!r}. Use "
            f"{option('single_label')} to take each cell whole."
        )
    return as_tuples(rows)


def _whole(cell: object, listed: list[Any] | None) -> str:
    """A cell as one label. A list of one is that label."""
    if listed and (len(listed) == 1 or isinstance(cell, dict)):
        return ",".join(sorted(map(as_text, listed)))
    return as_text(cell)


def merge_spellings(labels: list[str], source: str, exact: bool) -> list[str]:
    """Unless `exact`, labels that are alike once `folded` take the commonest spelling."""
    if exact:
        return labels
    chosen: dict[str, str] = {}
    for label, _ in collections.Counter(label.strip() for label in labels).most_common():
        chosen.setdefault(folded(label), label)
    merged = {label: chosen[folded(label)] for label in dict.fromkeys(labels)}
    if changes := [f"{old!r} as {new!r}" for old, new in merged.items() if old != new]:
        shown = ", ".join(changes[:10])
        log.warning(
            f"{source}: merged {len(changes)} spelling(s) of labels, reading {shown}. "
            f"{option('exact_labels')} keeps them apart."
        )
    return [merged[label] for label in labels]


def _split(text: str, separator: str | None) -> list[str]:
    parts = re.split((_SEPARATORS | _IN_NAMES)[separator], text) if separator else [text]
    return [part.strip() for part in parts if part.strip()]


def _separator(texts: list[str], required: bool) -> str | None:
    """The mark that joins labels. Unless one is `required`, the parts must recur apart.

    So "Arts, Culture" stays one label, while "joy,love" beside "joy" and "love" is two.
    """
    distinct = {text.strip() for text in texts}
    uses = {mark: sum(len(_split(text, mark)) > 1 for text in distinct) for mark in _SEPARATORS}
    mark = max(uses, key=uses.__getitem__)
    if uses[mark]:
        return mark if required or _joins(mark, distinct, 0.5) else None
    share = 0.5 if required else 0.9
    return next((mark for mark in _IN_NAMES if _joins(mark, distinct, share)), None)


def _joins(mark: str, distinct: set[str], share: float) -> bool:
    """Whether that `share` of the parts between the marks are whole labels in other rows."""
    rows = [_split(text, mark) for text in distinct]
    joined = {part for row in rows if len(row) > 1 for part in row}
    # Decimal commas, as in "1,5" beside "1" and "5", are not lists. Nor does a list repeat itself.
    halves = all(row[1:] in ([], ["0"], ["5"]) for row in rows)
    doubles = all(len(row) < 3 for row in rows) and any(row[:1] == row[1:] for row in rows)
    if not joined or ((halves or doubles) and all(part.isdecimal() for part in joined)):
        return False
    alone = {row[0] for row in rows if len(row) == 1}
    later = {part for row in rows for part in row[1:]}
    # In a hierarchy such as "sport|tennis", a later part never stands alone.
    return all(len(parts & alone) >= share * len(parts) for parts in (later, joined))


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
