"""Whether rows are fit for their use."""

import collections
import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np

from cnntrans_tf.data.examples import Examples
from cnntrans_tf.data.labels import Label, as_tuples, class_numbers
from cnntrans_tf.data.limits import MAX_CLASSES
from cnntrans_tf.errors import InputError
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.tasks.task import UNSEEN, Task

FEW_ROWS = 50
_MIN_ID_ROWS = 20
_MAX_WORDS = 7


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


def training_classes(examples: Examples) -> tuple[Label, ...]:
    """The sorted classes of data that a classifier can be trained on."""
    classes = examples.classes()
    if not classes:
        raise InputError(f"No row of {examples.source} has a label. Give some.")
    if len(classes) < 2:
        raise InputError(
            f"Every label in {examples.source} is {classes[0]!r}, so there is only one class. "
            "Add rows of another class, or name the right column with --label."
        )
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"{examples.source} has {len(classes):,} classes, and the limit is {MAX_CLASSES:,}. "
            "Check --label, which may be an id or free text, or merge some classes."
        )
    return classes


def scorable(examples: Examples, task: Task, classes: Sequence[Label]) -> Examples:
    """The rows, with their labels in the task's form. It reports those not among `classes`."""
    labels = examples.every_label()
    if examples.multi_label and not task.multi_label:
        raise InputError(
            f"The model gives one label for each row, but {examples.source} has lists of labels. "
            "Give one label for each, or use --single-label to take each cell whole."
        )
    unseen = list(itertools.compress(labels, class_numbers(labels, classes) == UNSEEN))
    names = ", ".join(map(repr, sorted(set(unseen))[:10]))
    if len(unseen) == len(labels) > 0:
        raise InputError(
            f"No label in {examples.source} is one of the model's classes: found {names}, expected "
            f"{', '.join(map(repr, classes[:10]))}. Spell them alike, or check --label."
        )
    if unseen:
        log.warning(
            f"{len(unseen)} row(s) of {examples.source} have a label that training never saw "
            f"({names}), and count as errors."
        )
    if examples.task is task:
        return examples
    return dataclasses.replace(examples, labels=as_tuples([[label] for label in labels]))


def report_odd_labels(examples: Examples) -> None:
    """Warns of a label column that looks like something else."""
    labels = examples.every_label()
    distinct = [str(label) for label in set(labels)]
    wordy = sum(len(label.split()) > _MAX_WORDS for label in distinct) > len(distinct) / 2
    unique = len(labels) >= _MIN_ID_ROWS and len(distinct) > 0.8 * len(labels)
    if unique or (wordy and len(distinct) > max(5, len(labels) / 5)):
        spaced = sum(label.count(" ") > 1 for label in distinct) > len(distinct) / 2
        log.warning(
            f"{examples.source}: the label column {examples.columns.label!r} looks like "
            f"{'free text' if spaced else 'an id'}, with {len(distinct)} different values in "
            f"{len(examples)} rows. Check --label."
        )


def distinct_texts(keys: np.ndarray, labels: np.ndarray) -> collections.Counter[Label]:
    """How many different texts each label has."""
    pairs = dict.fromkeys(zip(keys.tolist(), labels.tolist(), strict=True))
    return collections.Counter(label for _, label in pairs)
