"""Rows to train on with those held out, checked against each other before any long work."""

import copy
import dataclasses
from collections.abc import Sequence

import numpy as np

from cnntrans_tf.data.checks import (
    FEW_ROWS,
    check_pairing,
    distinct_texts,
    report_odd_columns,
    report_seen,
    scorable,
    training_classes,
)
from cnntrans_tf.data.dialect import Dialect
from cnntrans_tf.data.examples import Examples, Texts
from cnntrans_tf.data.joining import join_examples
from cnntrans_tf.data.labels import Label
from cnntrans_tf.data.opening import Source
from cnntrans_tf.data.reading import Labelled, load_labelled
from cnntrans_tf.errors import InputError, option, without_column_options
from cnntrans_tf.metrics.scores import classes_with
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.training.class_names import ClassList, Descriptions, read_classes, with_listed
from cnntrans_tf.training.unlabelled import read_unlabelled


class TrainingData:
    """Where `validation` or `test` is not given, a data set's official one stands in.

    Attributes:
        held_out: The `validation` and `test` rows that there are.
        seen: For each of those, the rows that copy a training row or share its group.
        descriptions: Of every class, if the user has `listed` them. Then `train` may be empty.
        unlabelled: Texts that are not among the labelled rows.
    """

    def __init__(
        self,
        train: Examples,
        validation: Labelled = None,
        test: Labelled = None,
        classes: Sequence[Label] | None = None,
        dialect: Dialect | None = None,
        listed: ClassList = None,
        unlabelled: Texts | Source = None,
        unknown_label: Label | None = None,
    ) -> None:
        self.train = train = _without_weightless(train).with_encoding()
        report_odd_columns(train)
        if not train.task.has_classes and unknown_label is not None:
            raise InputError(
                f"A regressor's labels are numbers. Leave {option('unknown_label')} out."
            )
        self.descriptions: Descriptions | None = None
        if listed is not None:
            own = train.classes() if len(train) else ()
            exact = train.columns.for_classes(own).exact_labels
            self.descriptions = with_listed(own, read_classes(listed, exact), exact)
            classes = training_classes(train, tuple(self.descriptions))
        self.classes = training_classes(train) if classes is None else tuple(classes)
        self.held_out: dict[str, Examples] = {}
        self.seen: dict[str, np.ndarray] = {}
        for use, given in {"validation": validation, "test": test}.items():
            if (source := train.splits.get(use) if given is None else given) is not None:
                with without_column_options():
                    rows = load_labelled(
                        source, train.columns.for_classes(self.classes), use, dialect
                    )
                check_pairing(rows, train.pairs is not None)
                rows = rows.with_encoding(train.encoding)
                rows.extra_numbers()  # A bad cell is refused now.
                self.held_out[use] = scorable(
                    rows, train.task, classes_with(unknown_label, self.classes)
                )
                self.seen[use] = self._seen_in_training(rows)
        self.unlabelled: Examples | None = None
        if (listed is not None or unlabelled is not None) and train.pairs is not None:
            raise InputError(
                f"{option('classes')} and {option('unlabelled')} are for single texts, and not "
                "for pairs."
            )
        if unlabelled is not None:
            if not train.task.is_exclusive:
                raise InputError(
                    f"{option('unlabelled')} is for one label in each row. Leave it out."
                )
            known = [train, *self.held_out.values()]
            self.unlabelled = read_unlabelled(unlabelled, train.columns, known)
        elif train.reading.unlabelled and train.pairs is None and train.task.is_exclusive:
            log.warning(
                f"{train.reading.unlabelled} text(s) of {train.source} have no label. To learn "
                f"from them too, give the same file to {option('unlabelled')}."
            )

    @property
    def first_held_out(self) -> Examples | None:
        return next(iter(self.held_out.values()), None)

    def with_guesses(self, guessed: Examples) -> "TrainingData":
        """With the first of the unlabelled texts in place of labelled rows."""
        other = copy.copy(self)
        other.train = guessed
        return other

    def report_overlap(self) -> None:
        for use, rows in self.held_out.items():
            report_seen(self.seen[use], rows.source)

    def report_thinness(self) -> None:
        """Warns of too few rows, and of classes that cannot be held out."""
        train = self.train
        count = len(np.unique(self.train.split_groups))
        if len(np.unique(train.joined_by_group(train.keys))) < 2 and self.descriptions is None:
            raise InputError(
                f"All rows of {train.source} are one text or one group, so none can be held out. "
                f"Add other rows, or check {option('group')}."
            )
        if count < FEW_ROWS:
            few = f"{count} different {'texts' if train.groups is None else 'groups'}"
            log.warning(
                f"There are only {few}, so the model will be rough and its score uncertain."
            )
        if not train.task.has_classes:
            return
        rows, labels = train.task.flatten(train.required_labels)
        counts = distinct_texts(train.split_groups[rows], labels)
        if lone := [label for label, count in counts.items() if count == 1]:
            log.warning(
                f"{len(lone)} class(es) have a single text or group, which is trained on and "
                f"cannot be validated: {', '.join(map(repr, lone[:10]))}."
            )

    def _seen_in_training(self, rows: Examples) -> np.ndarray:
        if not len(self.train):
            return np.zeros(len(rows), bool)
        groups = join_examples(self.train, rows).split_groups
        return np.isin(groups[len(self.train) :], groups[: len(self.train)]) & rows.have_text


def _without_weightless(rows: Examples) -> Examples:
    if rows.weights is None or rows.weights.all():
        return rows
    if not rows.weights.any():
        raise InputError(f"Every weight in {rows.source} is 0. Give some rows a greater one.")
    log.info("Leaving out %d row(s) whose weight is 0.", np.sum(rows.weights == 0))
    return dataclasses.replace(rows.take(np.flatnonzero(rows.weights)), splits=rows.splits)
