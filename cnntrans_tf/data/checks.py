"""Whether rows are fit for their use."""

import collections
import dataclasses
import itertools
import re
from collections.abc import Sequence

import numpy as np

from cnntrans_tf.data.examples import Examples
from cnntrans_tf.data.labels import Label, as_labels, class_numbers, folded
from cnntrans_tf.data.limits import MAX_CLASSES
from cnntrans_tf.errors import InputError, option
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.tasks.task import UNSEEN, Task

FEW_ROWS = 50
_MIN_ID_ROWS = 20
_MAX_WORDS = 7
_MAX_GRADES = 21  # From 0 to 10 in halves.
_DECIMAL = re.compile(r"[-+]?(\d+([.,]\d*)?|\.\d+)(e[-+]?\d+)?")


def check_pairing(examples: Examples, paired: bool) -> None:
    if len(examples):
        check_paired(examples.pairs is not None, paired, examples.source)


def check_paired(has_pairs: bool, paired: bool, source: str) -> None:
    if has_pairs != paired:
        wanted, found = ("a pair of texts", "one") if paired else ("one text", "a pair")
        raise InputError(
            f"The model takes {wanted} in each row, but {source} has {found}. Give rows like the "
            f"training ones. See {option('text')} and {option('text_pair')}."
        )


def training_classes(
    examples: Examples, listed: tuple[Label, ...] | None = None
) -> tuple[Label, ...]:
    """The sorted classes of data that a classifier can be trained on, or those `listed` for it."""
    classes = listed or examples.classes()
    if not (listed or examples.every_label()):
        raise InputError(f"No row of {examples.source} has a label. Give some.")
    if len(classes) < 2:
        raise InputError(
            f"Every label in {examples.source} is {classes[0]!r}, so there is only one class. Add "
            f"rows of another class, or name the right column with {option('label')}."
        )
    if not listed and _are_scores(examples):
        raise InputError(_scores_message(examples))
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"{examples.source} has {len(classes):,} classes, and the limit is {MAX_CLASSES:,}. "
            f"Check {option('label')}, which may be an id or free text, or merge some classes."
        )
    return classes


def scorable(examples: Examples, task: Task, classes: Sequence[Label]) -> Examples:
    """The rows, with their labels in the task's form. It reports those not among `classes`."""
    examples = _in_matrix_classes(examples, classes)
    labels = examples.every_label()
    if task.is_exclusive and not examples.task.is_exclusive:
        raise InputError(
            f"The model gives one label for each row, but {examples.source} has lists of labels. "
            f"Give one label for each, or use {option('single_label')} to take each cell whole."
        )
    numbers = class_numbers(labels, classes, examples.columns.exact_labels)
    unseen = list(itertools.compress(labels, numbers == UNSEEN))
    met = {label: classes[n] for label, n in zip(labels, numbers, strict=True) if n != UNSEEN}
    if respelt := [f"{old!r} as {new!r}" for old, new in met.items() if str(old) != str(new)]:
        log.warning(
            f"{examples.source}: reading the labels {', '.join(respelt[:10])}. "
            f"{option('exact_labels')} keeps them apart."
        )
    names = ", ".join(map(repr, sorted(set(unseen))[:10]))
    if len(unseen) == len(labels) > 0:
        raise InputError(
            f"No label in {examples.source} is one of the model's classes: found {names}, "
            f"expected {', '.join(map(repr, classes[:10]))}. Spell them alike, or check "
            f"{option('label')}."
        )
    if unseen:
        log.warning(
            f"{len(unseen)} row(s) of {examples.source} have a label that training never saw "
            f"({names}), and count as errors."
        )
    if examples.task == task:
        return examples
    return dataclasses.replace(examples, labels=as_labels(labels, task), task=task)


def _in_matrix_classes(examples: Examples, classes: Sequence[Label]) -> Examples:
    """A matrix's columns go by their names if they and the classes have some, and else by place."""
    own = examples.matrix_classes
    if own is None or set(own) == set(classes):
        return examples
    if len(own) != len(classes) or (isinstance(own[0], str) and isinstance(classes[0], str)):
        raise InputError(f"The labels need the columns {classes!r:.200}, and have {own!r:.200}.")
    return examples.relabelled(dict(zip(own, classes, strict=True)))


def report_seen(seen: np.ndarray, source: str) -> None:
    """`seen` marks the rows to be scored that copy a training row, or share its group."""
    if seen.any():
        advice = "Score the model on other rows." if seen.all() else "The others are scored apart."
        log.warning(
            f"{seen.sum()} of the {len(seen)} rows of {source} are also training rows, near copies "
            f"of them or in their groups, which flatters their score. {advice}"
        )


def report_odd_labels(examples: Examples) -> None:
    """Warns of a label column that looks like something else."""
    if _are_scores(examples):
        log.warning(_scores_message(examples))
        return
    labels = examples.every_label()
    distinct = [str(label) for label in set(labels)]
    wordy = sum(len(label.split()) > _MAX_WORDS for label in distinct) > len(distinct) / 2
    unique = len(labels) >= _MIN_ID_ROWS and len(distinct) > 0.8 * len(labels)
    if unique or (wordy and len(distinct) > max(5, len(labels) / 5)):
        spaced = sum(label.count(" ") > 1 for label in distinct) > len(distinct) / 2
        log.warning(
            f"{examples.source}: the label column {examples.columns.label!r} looks like "
            f"{'free text' if spaced else 'an id'}, with {len(distinct)} different values in "
            f"{len(examples)} rows. Check {option('label')}."
        )


def _are_scores(examples: Examples) -> bool:
    """Whether the labels are measurements: many different numbers, and not all whole."""
    if examples.task_stated or not examples.task.is_exclusive:
        return False
    names = set(map(folded, examples.classes()))
    are_many = len(names) > _MAX_GRADES or len(names) > max(_MAX_GRADES, len(examples)) / 2
    are_numbers = are_many and all(map(_DECIMAL.fullmatch, names))
    return are_numbers and not all(name.lstrip("+-").isdecimal() for name in names)


def _scores_message(examples: Examples) -> str:
    classes = examples.classes()
    return (
        f"The labels in {examples.source} look like continuous scores: {len(classes):,} different "
        f"numbers, such as {classes[len(classes) // 2]}. Bin them into a few classes, as with "
        "pandas.qcut(scores, 3, labels=['low', 'middle', 'high']). If each number is a class, "
        f"insist with {option('single_label')}."
    )


def distinct_texts(keys: np.ndarray, labels: np.ndarray) -> collections.Counter[Label]:
    """How many different texts each label has."""
    pairs = dict.fromkeys(zip(keys.tolist(), labels.tolist(), strict=True))
    return collections.Counter(label for _, label in pairs)
