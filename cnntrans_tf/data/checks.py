"""Checks of one set of rows against another, made before any long work."""

import collections
from collections.abc import Sequence
from typing import Any

import numpy as np

from cnntrans_tf.data.examples import Examples
from cnntrans_tf.data.labels import check_scorable, every_label, required_labels
from cnntrans_tf.errors import InputError
from cnntrans_tf.progress import log

FEW_ROWS = 50


def check_pairing(examples: Examples, paired: bool) -> None:
    if len(examples):
        check_paired(examples.pairs is not None, paired, examples.source)


def check_paired(has_pairs: bool, paired: bool, source: str) -> None:
    if has_pairs != paired:
        wanted, found = ("a pair of texts", "one") if paired else ("one text", "a pair")
        raise InputError(
            f"The model takes {wanted} in each row, but {source} has {found}. "
            "Give rows like the training ones. In a file, use --text and --text-pair."
        )


def check_held_out(examples: Examples, train: Examples, classes: Sequence[Any]) -> int:
    """Checks validation or test rows, and returns how many of them are also training rows."""
    check_pairing(examples, train.pairs is not None)
    check_scorable(examples, classes)
    overlap = int(np.isin(examples.keys, train.keys).sum())
    if overlap:
        log.warning(
            "%d of the %d rows of %s are also training rows, which flatters their score.",
            *(overlap, len(examples), examples.source),
        )
    if examples.groups is not None and train.groups is not None:
        groups = set(train.groups) - {""}
        if shared := sum(group in groups for group in examples.groups):
            log.warning(
                "%d of the %d rows of %s share a group with training rows, "
                "which flatters their score.",
                *(shared, len(examples), examples.source),
            )
    return overlap


def distinct_texts(keys: np.ndarray, labels: np.ndarray) -> collections.Counter[Any]:
    """How many different texts each label has."""
    pairs = dict.fromkeys(zip(keys.tolist(), labels.tolist(), strict=True))
    return collections.Counter(label for _, label in pairs)


def report_thin_data(train: Examples) -> None:
    """Warns of too few rows, and of classes that cannot be held out."""
    units = len(np.unique(train.units))
    if units < 2:
        raise InputError(
            f"All rows of {train.source} are one text or one group, so none can be held out. "
            "Add other rows, or check --group."
        )
    if units < FEW_ROWS:
        log.warning(
            "There are only %d different %s, so the model will be rough and its score uncertain.",
            *(units, "texts" if train.groups is None else "groups"),
        )
    labels = required_labels(train)
    repeats = [len(row) for row in labels] if train.multi_label else 1
    counts = distinct_texts(np.repeat(train.units, repeats), every_label(labels))
    lone = [label for label, count in counts.items() if count == 1]
    if lone:
        log.warning(
            "%d class(es) have a single text or group, which is trained on "
            "and cannot be validated: %s.",
            *(len(lone), ", ".join(map(repr, lone[:10]))),
        )
