"""Which rows train, which pick the winner, and which confirm it."""

import dataclasses
import hashlib

import numpy as np

from cnntrans_tf.data import Examples
from cnntrans_tf.data.checks import check_held_out
from cnntrans_tf.data.labels import (
    encode_labels,
    for_task,
    require_single_labels,
    required_labels,
    training_classes,
)
from cnntrans_tf.data.splits import split_rows
from cnntrans_tf.errors import InputError
from cnntrans_tf.hashing import digest

_SHARE = 0.15
_MOST_HELD_ROWS = 2000


@dataclasses.dataclass(frozen=True)
class SearchRows:
    """`parts` has `train`, `validation` and `confirmation`, and `test` if that was given."""

    data: Examples
    given_validation: Examples | None
    classes: tuple[object, ...]
    parts: dict[str, Examples]
    overlap: dict[str, int]

    def joined(self) -> Examples:
        """All the parts end to end, so that one extraction serves them."""
        parts = list(self.parts.values())
        groups = [np.full(len(p), "", object) if p.groups is None else p.groups for p in parts]
        return dataclasses.replace(
            self.data,
            texts=[text for part in parts for text in part.texts],
            pairs=self.data.pairs and [text for part in parts for text in part.pairs or []],
            labels=np.concatenate([required_labels(part).astype(object) for part in parts]),
            groups=np.concatenate(groups),
            lines=None,
        )

    def digest(self) -> str:
        """A hash of the rows and labels that trials depend on."""
        sets = [rows for rows in (self.data, self.given_validation) if rows is not None]
        keys = [
            hashlib.sha256(rows.keys.tobytes() + rows.units.tobytes()).hexdigest() for rows in sets
        ]
        return digest([keys, [required_labels(rows).tolist() for rows in sets]])


def divide(
    data: Examples, validation: Examples | None, test: Examples | None, seed: int
) -> SearchRows:
    require_single_labels(data, "A search")
    classes = training_classes(data)
    given = {"validation": validation, "test": test}
    parts = {name: for_task(rows, False) for name, rows in given.items() if rows is not None}
    overlap = {name: check_held_out(rows, data, classes) for name, rows in parts.items()}
    count, train = min(_SHARE * len(data), _MOST_HELD_ROWS), data
    for name in ("confirmation", "validation"):
        if name not in parts:
            labels = encode_labels(required_labels(train), classes)
            kept, held = split_rows(train.units, labels, min(count / len(train), 0.5), seed)
            if not len(held):
                raise InputError(
                    f"{data.source} has too few rows to hold some out for a search. Give each "
                    "class at least three different texts or groups, or use train."
                )
            train, parts[name] = train.take(kept.tolist()), train.take(held.tolist())
    return SearchRows(data, validation, classes, {"train": train, **parts}, overlap)
