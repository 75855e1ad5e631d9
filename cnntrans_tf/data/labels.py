"""Labels from Python's values, and their class numbers, with their spelling kept."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any, TypeAlias

import numpy as np

from cnntrans_tf.errors import InputError
from cnntrans_tf.tasks.task import UNSEEN

Label = str | int | float
Labels: TypeAlias = Any  # A list, an array or a pandas column, or a 0/1 matrix, dense or sparse.


def as_labels(labels: Labels) -> np.ndarray:
    """Strings, numbers or booleans, all of one kind and with none missing.

    A list of labels for each row, or a 0/1 matrix with a column for each class, gives tuples.
    """
    if is_indicator(labels):
        return as_tuples([np.flatnonzero(row).tolist() for row in _dense(labels)])
    values = as_list(labels, "labels")
    if getattr(labels, "shape", ())[1:] == (1,):
        values = [row[0] for row in values]
    if values and all(isinstance(row, list | tuple | Set | np.ndarray) for row in values):
        flat = iter(as_labels([label for row in values for label in row]).tolist())
        return as_tuples([[next(flat) for _ in row] for row in values])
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


def is_indicator(labels: Labels) -> bool:
    """Whether these are labels in scikit-learn's form for several: a 0/1 matrix."""
    shape: tuple[int, ...] = getattr(labels, "shape", ())
    is_lists = isinstance(labels, list) and labels and all(isinstance(r, list) for r in labels)
    if is_lists and len(set(map(len, labels))) == 1:
        shape = len(labels), len(labels[0])
    return len(shape) == 2 and shape[1] > 1 and set(_dense(labels).flat) <= {0, 1}


def as_tuples(rows: Sequence[Iterable[Label]]) -> np.ndarray:
    return np.fromiter((tuple(sorted(set(row))) for row in rows), object, len(rows))


def as_list(values: Any, name: str) -> list[Any]:
    if isinstance(values, str | bytes):
        raise InputError(
            f"Expected a list of {name}, but received the single string {values[:40]!r}. "
            "Put it in a list."
        )
    if hasattr(values, "to_numpy"):
        return list(values.to_numpy())
    if isinstance(values, Mapping | Set) or not np.iterable(values):
        raise InputError(
            f"Expected {name} in order, in a list, an array or a pandas column, "
            f"but received {type(values).__name__}."
        )
    return list(values.numpy() if hasattr(values, "numpy") else values)


def class_numbers(labels: list[Label], classes: Sequence[Label]) -> np.ndarray:
    """Each label's place in `classes`, or `UNSEEN`. A file's `1` is the class 1 or '1' alike."""
    exact = {name: place for place, name in enumerate(classes)}
    alike = {folded(name): place for place, name in enumerate(classes)}
    found = {name: exact.get(name, alike.get(folded(name), UNSEEN)) for name in set(labels)}
    return np.fromiter(map(found.__getitem__, labels), np.int32, len(labels))


def folded(label: Label) -> str:
    """What labels share that differ only in case, outer spaces or Unicode form."""
    return unicodedata.normalize("NFC", str(label).strip().casefold())


def _dense(labels: Labels) -> np.ndarray:
    return labels.toarray() if hasattr(labels, "toarray") else np.asarray(labels, object)
