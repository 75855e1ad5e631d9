"""Labels from Python's values, and their class numbers, with their spelling kept."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from typing import Any, TypeAlias

import numpy as np

from cnntrans_tf.errors import InputError
from cnntrans_tf.tasks import MULTI_LABEL, SINGLE_LABEL
from cnntrans_tf.tasks.ordinal import ORDINAL
from cnntrans_tf.tasks.task import UNSEEN, Task

Label = str | int | float
Labels: TypeAlias = Any  # A list, an array or a pandas column, or a 0/1 matrix, dense or sparse.
_WHOLE_NUMBER = re.compile(r"(0|-?[1-9]\d*)\.0{1,2}")  # "1.000" may be a thousand.
_BITS = {"0": False, "1": True, "false": False, "true": True}
_FRACTION = re.compile(r"0\.\d+|\d(\.\d+)?e-\d+")


def as_labels(labels: Labels, task: Task | None = None) -> np.ndarray:
    """Strings, numbers or booleans, all of one kind and with none missing.

    A list of labels for each row gives tuples. So does a 0/1 matrix with a column for each class,
    unless it has a single 1 in every row. A `task` insists on its own form.
    """
    labels = list(labels) if isinstance(labels, Iterator) else labels
    if (matrix := as_indicator(labels)) is not None:
        rows: list[Any] = [np.flatnonzero(row).tolist() for row in matrix]
        task = task or SINGLE_LABEL
    else:
        rows = as_list(labels, "labels")
        if getattr(labels, "shape", ())[1:] == (1,):
            rows = [row[0] for row in rows]
        if not (rows and all(isinstance(row, list | tuple | Set | np.ndarray) for row in rows)):
            plain = _plain_labels(rows)
            return as_tuples([[x] for x in plain.tolist()]) if task == MULTI_LABEL else plain
    flat = _plain_labels([label for row in rows for label in row])
    if task and task != MULTI_LABEL and all(len(row) == 1 for row in rows):
        return flat
    names = iter(flat.tolist())
    return as_tuples([[next(names) for _ in row] for row in rows])


def guessed_task(labels: np.ndarray, stated: Task | None) -> Task:
    """What newly read labels call for. From here on, the rows carry their task."""
    if len(labels) and isinstance(labels[0], tuple):
        return MULTI_LABEL
    return ORDINAL if stated == ORDINAL else SINGLE_LABEL


def _plain_labels(values: list[Any]) -> np.ndarray:
    values = [value.item() if isinstance(value, np.generic) else value for value in values]
    for index, value in enumerate(values):
        if not isinstance(value, Label) or value != value:
            raise InputError(
                f"The label of row {index} is {value!r}, not a string or a number. "
                "Give each row one label, or leave the row out."
            )
        if isinstance(value, str) != isinstance(values[0], str):
            raise InputError(
                f"The labels mix strings and numbers: row 0 has {values[0]!r}, and row {index} "
                f"has {value!r}. Convert them all to one type."
            )
    return np.array(values, dtype=object if values and isinstance(values[0], str) else None)


def as_indicator(labels: Labels) -> np.ndarray | None:
    """The labels as a matrix of booleans, if they are a 0/1 matrix or a column of such vectors."""
    shape: tuple[int, ...] = getattr(labels, "shape", ())
    if len(shape) == 2 and shape[1] > 1:
        dense = labels.toarray() if hasattr(labels, "toarray") else np.asarray(labels)
        if np.isin(dense, (0, 1)).all():
            return dense.astype(bool)
        labels = dense
    values = as_list(labels, "labels")
    if not all(isinstance(row, list | tuple | np.ndarray) for row in values):
        return None
    return vectors_as_matrix(values, "Row {}".format)


def vectors_as_matrix(rows: Sequence[Any], place: Callable[[int], str]) -> np.ndarray | None:
    """None if the rows are lists of labels, or are None. `place` names a row in a message."""
    if all(row is None for row in rows):
        return None
    words = [[] if row is None else list(map(folded, row)) for row in rows]
    width = len(words[0])
    items = {word for row in words for word in row}
    is_even = width > 1 and all(len(row) == width for row in words)
    if is_even and items <= _BITS.keys():
        return np.array([[_BITS[word] for word in row] for row in words])
    is_soft = is_even and all(word in _BITS or _FRACTION.fullmatch(word) for word in items)
    # A list of labels does not name one twice.
    if is_soft or sum(max(map(row.count, _BITS)) > 1 for row in words) > len(rows) / 2:
        odd = next(n for n, row in enumerate(words) if len(row) != width or set(row) - set(_BITS))
        raise InputError(
            f"{place(odd)}: the labels are vectors, but [{', '.join(words[odd]):.60}] is not "
            f"{width} zeros and ones. Give every row a 0 or a 1 for each class."
        )
    return None


def as_tuples(rows: Sequence[Iterable[Label]]) -> np.ndarray:
    return np.fromiter((tuple(sorted(set(row))) for row in rows), object, len(rows))


def as_list(values: Any, name: str) -> list[Any]:
    if isinstance(values, str | bytes):
        raise InputError(
            f"Expected a list of {name}, but received the single string {values[:40]!r}. "
            "Put it in a list."
        )
    if hasattr(values, "to_pylist"):
        return list(values.to_pylist())
    if hasattr(values, "to_numpy"):
        return list(values.to_numpy())
    if isinstance(values, Mapping | Set) or not np.iterable(values):
        raise InputError(
            f"Expected {name} in order, in a list, an array or a pandas column, "
            f"but received {type(values).__name__}."
        )
    return list(values.numpy() if hasattr(values, "numpy") else values)


def class_numbers(labels: list[Label], classes: Sequence[Label], exact: bool = False) -> np.ndarray:
    """Each label's place in `classes`, or `UNSEEN`. A file's `1` is the class 1 or '1' alike.

    Unless `exact`, so is any other spelling of a class.
    """
    spelling = str if exact else folded
    same = {name: place for place, name in enumerate(classes)}
    alike = {spelling(name): place for place, name in enumerate(classes)}
    found = {name: same.get(name, alike.get(spelling(name), UNSEEN)) for name in set(labels)}
    return np.fromiter(map(found.__getitem__, labels), np.int32, len(labels))


def no_label_marks(classes: Iterable[Label]) -> list[str]:
    """Those that do not belong with the others, and are the usual ways to write "no label".

    >>> no_label_marks([0, 1, 2, -1]), no_label_marks([0, 1, -1]), no_label_marks(["+", "-"])
    (['-1'], [], [])
    """
    names = set(map(str, classes))
    others = names - {"-1", "-1.0", "-", "?"}
    if not all(re.search(r"^[^-+]*\w", name) and name[0] != "-" for name in others):
        return []
    is_scale = set(map(folded, others)) <= {"0", "1"}
    return sorted((names - others) & {"-", "?"} if is_scale else names - others)


def folded(label: Label) -> str:
    """What labels share that differ only in case, outer spaces, Unicode form or a last `.0`."""
    text = unicodedata.normalize("NFC", str(label).strip().casefold())
    return whole[1] if (whole := _WHOLE_NUMBER.fullmatch(text)) else text
