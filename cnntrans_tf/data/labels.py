"""Labels to class numbers and back, with their spelling kept."""

import collections
import dataclasses
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

from cnntrans_tf.data.examples import Examples, as_tuples, has_tuples
from cnntrans_tf.data.limits import MOST_CLASSES
from cnntrans_tf.errors import InputError
from cnntrans_tf.progress import log

UNSEEN = -1
_FEWEST_ROWS = 20
_MOST_WORDS = 7


def merge_spellings(labels: list[str], source: str) -> list[str]:
    """Labels that differ only in case, outer spaces or Unicode form take the commonest one."""
    chosen: dict[str, str] = {}
    for label, _ in collections.Counter(label.strip() for label in labels).most_common():
        chosen.setdefault(_folded(label), label)
    merged = {label: chosen[_folded(label)] for label in dict.fromkeys(labels)}
    changes = [f"{old!r} as {new!r}" for old, new in merged.items() if old != new]
    if changes:
        log.warning(
            "%s: merged %d spelling(s) of labels, reading %s.",
            *(source, len(changes), ", ".join(changes[:10])),
        )
    return [merged[label] for label in labels]


def required_labels(examples: Examples) -> np.ndarray:
    if not len(examples):
        raise InputError(f"There are no rows in {examples.source}. Give some labelled texts.")
    if examples.labels is None:
        raise InputError(f"There are no labels in {examples.source}. Give one for each text.")
    return examples.labels


def every_label(labels: np.ndarray) -> np.ndarray:
    """The labels end to end, also where a row has several."""
    if not has_tuples(labels):
        return labels
    return np.array([label for row in labels for label in row], object)


def all_classes(labels: np.ndarray) -> tuple[Any, ...]:
    return tuple(sorted(set(every_label(labels).tolist())))


def training_classes(examples: Examples) -> tuple[Any, ...]:
    """The sorted classes of data that a classifier can be trained on."""
    classes = all_classes(required_labels(examples))
    if not classes:
        raise InputError(f"No row of {examples.source} has a label. Give some.")
    if len(classes) < 2:
        raise InputError(
            f"Every label in {examples.source} is {classes[0]!r}, so there is only one class. "
            "Add rows of another class, or name the right column with --label."
        )
    if len(classes) > MOST_CLASSES:
        raise InputError(
            f"{examples.source} has {len(classes):,} classes, and the limit is {MOST_CLASSES:,}. "
            "Check --label, which may be an id or free text, or merge some classes."
        )
    return classes


def report_odd_labels(labels: np.ndarray, source: str, column: str) -> None:
    """Warns of a label column that looks like something else."""
    values = every_label(labels).tolist()
    distinct = [str(label) for label in set(values)]
    wordy = sum(len(label.split()) > _MOST_WORDS for label in distinct) > len(distinct) / 2
    unique = len(values) >= _FEWEST_ROWS and len(distinct) > 0.8 * len(values)
    if unique or (wordy and len(distinct) > max(5, len(values) / 5)):
        spaced = sum(label.count(" ") > 1 for label in distinct) > len(distinct) / 2
        log.warning(
            "%s: the label column %r looks like %s, with %d different values in %d rows. "
            "Check --label.",
            *(source, column, "free text" if spaced else "an id", len(distinct), len(labels)),
        )


def encode_labels(labels: np.ndarray, classes: Sequence[Any]) -> np.ndarray:
    """Each label's place in `classes`, or `UNSEEN`. A file's `1` is the class 1 or '1' alike.

    Tuples give a 0/1 matrix. It has one more column than there are classes, for all unseen labels.
    """
    if has_tuples(labels):
        matrix = np.zeros((len(labels), len(classes) + 1), np.int8)
        rows = np.repeat(np.arange(len(labels)), [len(row) for row in labels])
        matrix[rows, encode_labels(every_label(labels), classes)] = 1
        return matrix
    exact = {name: place for place, name in enumerate(classes)}
    alike = {_folded(name): place for place, name in enumerate(classes)}
    found = {
        name: exact.get(name, alike.get(_folded(name), UNSEEN)) for name in set(labels.tolist())
    }
    places = map(found.__getitem__, labels.tolist())
    return np.fromiter(places, np.int32, len(labels))


def check_scorable(examples: Examples, classes: Sequence[Any]) -> None:
    """Reports labels that are not among `classes`, and refuses data that has no others."""
    labels = every_label(required_labels(examples))
    unseen = labels[encode_labels(labels, classes) == UNSEEN]
    names = ", ".join(map(repr, np.unique(unseen).tolist()[:10]))
    if len(unseen) == len(labels) > 0:
        raise InputError(
            f"No label in {examples.source} is one of the model's classes: found {names}, expected "
            f"{', '.join(map(repr, classes[:10]))}. Spell them alike, or check --label."
        )
    if len(unseen):
        log.warning(
            "%d row(s) of %s have a label that training never saw (%s), and count as errors.",
            *(len(unseen), examples.source, names),
        )


def for_task(examples: Examples, multi_label: bool) -> Examples:
    """Rows to score, with their labels in the model's form."""
    labels = required_labels(examples)
    if examples.multi_label == multi_label:
        return examples
    if multi_label:
        return dataclasses.replace(examples, labels=as_tuples([[name] for name in labels.tolist()]))
    raise InputError(
        f"The model gives one label for each row, but {examples.source} has lists of labels. "
        "Give one label for each, or use --single-label to take each cell whole."
    )


def require_single_labels(examples: Examples, work: str) -> None:
    if examples.multi_label:
        raise InputError(
            f"{work} needs one label in each row, but {examples.source} has several. Use train, "
            "or --single-label to take each combination as one class."
        )


def _folded(label: Any) -> str:
    return unicodedata.normalize("NFC", str(label).strip().casefold())
