"""Numeric, categorical and yes-or-no columns beside the text, as answers to yes-or-no questions."""

import collections
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Self

import msgspec
import numpy as np

from cnntrans_tf.data.label_cells import NO, YES
from cnntrans_tf.data.labels import folded
from cnntrans_tf.data.numbers import as_number, decimal_point
from cnntrans_tf.data.table import Number, as_text
from cnntrans_tf.errors import InputError
from cnntrans_tf.splits.near_copies import MIN_TEXTS_TO_STORE

_BINS = 32
_MAX_CATEGORIES = 100
_MIN_ID_ROWS = 20


class ExtraColumn(msgspec.Struct, frozen=True):
    """What a model knows of one column.

    Attributes:
        typical: The median, or the commonest category. It stands in for a missing number.
        edges: For numbers. Each asks whether one is above it.
        point: The decimal point that they were written with.
        slots: For categories, the question that each answers with yes.
    """

    name: str
    typical: str
    edges: list[float] | None = None
    point: str = "."
    slots: dict[str, int] = {}

    @classmethod
    def of(cls, name: str, cells: Sequence[str]) -> Self:
        """It keeps no category that only a row or two has."""
        counts = collections.Counter(filter(None, cells))
        if counts and {folded(cell) for cell in counts} <= YES | NO:
            forms = (str.lower, str.upper, str.title)
            slots = {f(word): int(word in YES) for word in sorted(YES | NO - {""}) for f in forms}
            slots |= {cell: int(folded(cell) in YES) for cell in counts}
            return cls(name, counts.most_common(1)[0][0], slots=slots)
        point = decimal_point(counts) or "."
        numbers = [as_number(cell, point) for cell in cells]
        known = [number for number in numbers if number is not None and number == number]
        if len(known) > 10 * numbers.count(None):
            edges = np.quantile(known, np.arange(1, _BINS) / _BINS, method="lower")
            typical = str(np.median(known)).replace(".", point)
            return cls(name, typical, np.unique(np.float32(edges)).tolist(), point)
        common = [c for c, n in counts.most_common(_MAX_CATEGORIES) if n >= MIN_TEXTS_TO_STORE]
        return cls(name, "".join(common[:1]), slots={cell: n for n, cell in enumerate(common)})

    @property
    def width(self) -> int:
        """How many questions it has. The last asks whether the value is known."""
        return 1 + (len(set(self.slots.values())) if self.edges is None else len(self.edges))

    def as_cell(self, value: object) -> str:
        """A value of JSON's or of Python's, whose decimal point is a point."""
        text = as_text(value).strip()
        is_number = self.edges is not None and isinstance(value, float | Number)
        return text.replace(".", self.point) if is_number else text

    def numbers(self, cells: Sequence[str], place: Callable[[int], str] = str) -> np.ndarray:
        """Each cell's value, or its slot. A missing or unknown one is NaN."""
        if self.edges is None:
            return np.array([self.slots.get(cell, np.nan) for cell in cells], np.float32)
        result = np.empty(len(cells), np.float32)
        for row, cell in enumerate(cells):
            found = (as_number(cell, point) for point in (self.point, ".", ","))
            number = next((each for each in found if each is not None), None)
            if number is None:
                raise InputError(
                    f"{place(row)}: {self.name!r} holds something other than a number. Mend it, or "
                    "leave it empty."
                )
            result[row] = np.clip(number, -1e38, 1e38)
        return result

    def answers(self, numbers: np.ndarray, ops: ModuleType = np) -> np.ndarray:
        """Booleans, `[rows, width]`, from its `numbers`."""
        x = ops.expand_dims(numbers, 1)
        is_known = x > -np.inf
        if self.edges is None:
            marks = ops.equal(x, np.arange(self.width - 1, dtype=np.float32))
        else:
            edges = np.array(self.edges, np.float32)
            marks = (x > edges) | (~is_known & (self.numbers([self.typical]) > edges))
        return ops.concatenate([marks, is_known], axis=1)


Encoding = tuple[ExtraColumn, ...]


def extra_feature(encoding: Encoding) -> str:
    """The name of the feature that holds the answers."""
    return f"extra_{sum(column.width for column in encoding)}"


def encode_numbers(
    encoding: Encoding, numbers: Sequence[np.ndarray], ops: ModuleType = np
) -> np.ndarray:
    """That feature, as whole numbers, from each column's `numbers`."""
    answers = [column.answers(x, ops) for column, x in zip(encoding, numbers, strict=True)]
    return ops.expand_dims(ops.where(ops.concatenate(answers, axis=1), 1, 0), 1)


def is_id(cells: Sequence[str]) -> bool:
    """Whether nearly every row has a value of its own, which is a word or a running number."""
    distinct = set(cells)
    if len(cells) < _MIN_ID_ROWS or len(distinct) < 0.95 * len(cells):
        return False
    if all(cell.isdecimal() for cell in distinct):
        values = [int(cell[:30]) for cell in cells]
        is_sorted = values in (sorted(values), sorted(values, reverse=True))
        return is_sorted or max(values) - min(values) < 2 * len(values)
    return ExtraColumn.of("", cells).edges is None
