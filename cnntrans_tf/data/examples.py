"""Texts and labels in memory, whatever they came from."""

import dataclasses
import functools
import hashlib
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any

import numpy as np

from cnntrans_tf.errors import InputError

Names = str | tuple[str, ...]


def parts(names: Names | None) -> tuple[str, ...]:
    return () if names is None else (names,) if isinstance(names, str) else names


@dataclasses.dataclass(frozen=True)
class Columns:
    """The columns that hold the text, the second text of a pair, the label and the group.

    Each is a name, or a place from 1. A text may be a list of them, which are joined.
    `multi_label` says whether a label cell lists several labels. By default that is guessed.
    """

    text: Names | None = None
    text_pair: Names | None = None
    label: str | None = None
    group: str | None = None
    multi_label: bool | None = None

    def __post_init__(self) -> None:
        for field in ("text", "text_pair", "label", "group"):
            if isinstance(value := getattr(self, field), list | tuple):
                value = tuple(map(str, value)) if len(value) != 1 else str(value[0])
            object.__setattr__(self, field, str(value) if isinstance(value, int) else value)

    @property
    def texts(self) -> list[str]:
        return [*parts(self.text), *parts(self.text_pair)]


@dataclasses.dataclass(frozen=True)
class Examples:
    """Rows of one text or a pair, with labels or without. `skipped` and `lines` are line numbers.

    Where a row may have several labels, each item of `labels` is a tuple. `facts` are what
    reading found out, and `splits` names a data set's official validation and test rows.
    """

    texts: list[str]
    pairs: list[str] | None = None
    labels: np.ndarray | None = None
    columns: Columns = Columns()
    source: str = "the data"
    skipped: tuple[int, ...] = ()
    groups: np.ndarray | None = None
    lines: np.ndarray | None = None
    facts: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    splits: Mapping[str, str] = dataclasses.field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.texts)

    @functools.cached_property
    def keys(self) -> np.ndarray:
        """Each row's key: 32 hexadecimal digits that depend on its text alone."""
        rows = zip(self.texts) if self.pairs is None else zip(self.texts, self.pairs, strict=True)
        # UTF-8 never holds the byte 0xFF, so no two rows give the same bytes.
        joined = (b"\xff".join(map(encode_text, row)) for row in rows)
        digests = (hashlib.sha256(data).hexdigest()[:32] for data in joined)
        return np.fromiter(digests, "S32", len(self))

    @property
    def multi_label(self) -> bool:
        return self.labels is not None and has_tuples(self.labels)

    @functools.cached_property
    def units(self) -> np.ndarray:
        """A value for each row, shared where a chain of groups or repeated texts joins them."""
        if self.groups is None:
            return self.keys
        from scipy.sparse import coo_array, csgraph

        texts = np.unique(self.keys, return_inverse=True)[1]
        rows = np.flatnonzero(self.groups != "")
        groups = len(self) + np.unique(self.groups[rows], return_inverse=True)[1]
        links = coo_array((np.ones(len(rows)), (texts[rows], groups)), (2 * len(self),) * 2)
        return csgraph.connected_components(links, directed=False)[1][texts]

    def with_groups(self, groups: Any) -> "Examples":
        """A row whose group is missing or empty is in none."""
        if groups is None:
            return self
        values = _as_list(groups, "groups")
        if len(values) != len(self):
            raise InputError(
                f"Received {len(self)} texts and {len(values)} groups. Give one for each."
            )
        names = [
            ""
            if str(value) in ("None", "nan", "<NA>") and not isinstance(value, str)
            else str(value).strip()
            for value in values
        ]
        return dataclasses.replace(self, groups=np.array(names, object))

    def take(self, rows: Iterable[int]) -> "Examples":
        rows = list(rows)
        return dataclasses.replace(
            self,
            texts=[self.texts[row] for row in rows],
            pairs=None if self.pairs is None else [self.pairs[row] for row in rows],
            labels=None if self.labels is None else self.labels[rows],
            groups=None if self.groups is None else self.groups[rows],
            lines=None if self.lines is None else self.lines[rows],
            splits={},
        )


def encode_text(text: str) -> bytes:
    """UTF-8. JSON can hold half of a surrogate pair, which the tokeniser then removes."""
    return text.encode("utf-8", "surrogatepass")


def as_examples(texts: Any, labels: Any = None) -> Examples:
    """Takes a list, array or pandas column of texts, or rows or a frame of one or two texts."""
    if isinstance(texts, Examples):
        examples = texts
    else:
        rows = [_as_row(row, index) for index, row in enumerate(_as_list(texts, "texts"))]
        for index, row in enumerate(rows):
            if len(row) != len(rows[0]):
                raise InputError(
                    f"Row 0 has {len(rows[0])} text(s), but row {index} has {len(row)}. "
                    "Give one text in every row, or a pair in every row."
                )
        pairs = [row[1] for row in rows] if rows and len(rows[0]) == 2 else None
        examples = Examples([row[0] for row in rows], pairs)
    if labels is None:
        return examples
    labels = as_labels(labels)
    if len(labels) != len(examples):
        raise InputError(
            f"Received {len(examples)} texts and {len(labels)} labels. Give one label for each "
            "row. Pairs go in as rows: list(zip(first_texts, second_texts))."
        )
    return dataclasses.replace(examples, labels=labels)


def as_labels(labels: Any) -> np.ndarray:
    """Strings, numbers or booleans, all of one kind and with none missing.

    A list of labels for each row, or a 0/1 matrix with a column for each class, gives tuples.
    """
    if is_indicator(labels):
        return as_tuples([np.flatnonzero(row).tolist() for row in _dense(labels)])
    values = _as_list(labels, "labels")
    if getattr(labels, "shape", ())[1:] == (1,):
        values = [row[0] for row in values]
    if values and all(isinstance(row, list | tuple | Set | np.ndarray) for row in values):
        flat = iter(as_labels([label for row in values for label in row]).tolist())
        return as_tuples([[next(flat) for _ in row] for row in values])
    values = [value.item() if isinstance(value, np.generic) else value for value in values]
    for index, value in enumerate(values):
        if not isinstance(value, str | int | float) or value != value:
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


def is_indicator(labels: Any) -> bool:
    """Whether these are labels in scikit-learn's form for several: a 0/1 matrix."""
    shape = getattr(labels, "shape", None)
    if shape is None and isinstance(labels, list) and labels:
        if not all(isinstance(row, list) and len(row) == len(labels[0]) for row in labels):
            return False
        shape = len(labels), len(labels[0])
    return len(shape or ()) == 2 and shape[1] > 1 and set(_dense(labels).flat) <= {0, 1}  # type: ignore[index]


def as_tuples(rows: Sequence[Iterable[Any]]) -> np.ndarray:
    return np.fromiter((tuple(sorted(set(row))) for row in rows), object, len(rows))


def has_tuples(labels: np.ndarray) -> bool:
    return len(labels) > 0 and isinstance(labels[0], tuple)


def _dense(labels: Any) -> np.ndarray:
    return labels.toarray() if hasattr(labels, "toarray") else np.asarray(labels, object)


def _as_list(values: Any, name: str) -> list[Any]:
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


def _as_row(row: Any, index: int) -> list[str]:
    parts = list(row) if isinstance(row, list | tuple | np.ndarray) else [row]
    if len(parts) not in (1, 2):
        raise InputError(
            f"Row {index} has {len(parts)} values. Give one text or a pair in each row; from a "
            "table, select the text columns."
        )
    return [_as_text(part, index) for part in parts]


def _as_text(value: Any, index: int) -> str:
    if isinstance(value, str):
        return str(value)
    if isinstance(value, bytes):
        try:
            return value.decode("utf-8")
        except UnicodeDecodeError as error:
            raise InputError(f"Row {index} is not UTF-8. Decode it to a string first.") from error
    raise InputError(
        f"Row {index} holds {value!r:.60}, not a text. "
        "Convert it to a string, or leave the row out."
    )
