"""Whether rows are fit for their use."""

import collections
import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np

from cnntrans_tf.data import as_examples
from cnntrans_tf.data.examples import Examples
from cnntrans_tf.data.extra_columns import is_id
from cnntrans_tf.data.labels import Label, as_labels, class_numbers
from cnntrans_tf.data.limits import MAX_CLASSES
from cnntrans_tf.errors import InputError, option
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.tasks.task import UNSEEN, Task

FEW_ROWS = 50
_MIN_ID_ROWS = 20
_MAX_WORDS = 7
_GIVEAWAY = 0.05  # Of the labels' spread, which is all that such a column leaves unexplained.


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
    if not examples.task.has_classes:
        if listed or not np.ptp(examples.required_labels):
            raise InputError(
                f"A regressor needs labels that differ, and takes no {option('classes')}. Check "
                f"those of {examples.source}."
            )
        return classes
    if len(classes) < 2:
        raise InputError(
            f"Every label in {examples.source} is {classes[0]!r}, so there is only one class. Add "
            f"rows of another class, or name the right column with {option('label')}."
        )
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"{examples.source} has {len(classes):,} classes, and the limit is {MAX_CLASSES:,}. "
            f"Check {option('label')}, which may be an id or free text, or merge some classes."
        )
    return classes


def scorable(examples: Examples, task: Task, classes: Sequence[Label]) -> Examples:
    """The rows, with their labels in the task's form. It reports those not among `classes`."""
    if not (task.has_classes and examples.task.has_classes):
        examples = as_examples(examples, examples.required_labels, task)
    if not task.has_classes:
        return examples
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
    if not examples.task.has_classes:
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
            f"{len(examples)} rows. Check {option('label')}, or for scores give "
            f"{option('task', 'regression')}."
        )


def report_odd_columns(examples: Examples) -> None:
    """Warns of an extra column that is an id, or that alone tells the label."""
    if examples.extra is None:
        return
    labels = np.array([str(label) for label in examples.required_labels.tolist()])
    columns = zip(examples.encoding, examples.extra.T, examples.extra_numbers(), strict=True)
    for column, cells, numbers in columns:
        if _tells(examples, labels, numbers):
            log.warning(
                f"The column {column.name!r} gives the label away, so the score will say nothing "
                "of the text. If it is not known before the label is, leave it out."
            )
        elif is_id(cells.tolist()):
            log.warning(
                f"The column {column.name!r} looks like an id: each row has a value of its own. "
                f"It teaches only the order of the rows, so leave it out of {option('extra')}."
            )


def _tells(examples: Examples, labels: np.ndarray, numbers: np.ndarray) -> bool:
    """Whether rows that are next to each other in its order have far nearer labels than others."""
    order = np.lexsort((np.random.default_rng(0).random(len(numbers)), numbers))
    if not examples.task.has_classes:
        values = examples.required_labels[order].astype(float)
        return bool(np.square(np.diff(values)).mean() < _GIVEAWAY * values.var())
    counts = np.unique(labels, return_counts=True)[1]
    changes = np.sum(labels[order][1:] != labels[order][:-1]) - (len(counts) - 1)
    by_chance = len(labels) - np.square(counts).sum() / len(labels) - (len(counts) - 1)
    return bool(by_chance >= _MIN_ID_ROWS / 2 and changes <= _GIVEAWAY * by_chance)


def distinct_texts(keys: np.ndarray, labels: np.ndarray) -> collections.Counter[Label]:
    """How many different texts each label has."""
    pairs = dict.fromkeys(zip(keys.tolist(), labels.tolist(), strict=True))
    return collections.Counter(label for _, label in pairs)
