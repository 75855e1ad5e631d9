"""Rows to train on with those held out, checked against each other before any long work."""

from collections.abc import Sequence

import numpy as np

from cnntrans_tf.data.checks import (
    FEW_ROWS,
    check_pairing,
    distinct_texts,
    scorable,
    training_classes,
)
from cnntrans_tf.data.dialect import Dialect
from cnntrans_tf.data.examples import Examples
from cnntrans_tf.data.labels import Label
from cnntrans_tf.data.reading import Labelled, load_labelled
from cnntrans_tf.errors import InputError
from cnntrans_tf.runtime.progress import log


class TrainingData:
    """Where `validation` or `test` is not given, a data set's official one stands in.

    Attributes:
        held_out: The `validation` and `test` rows that there are.
        overlap: How many of each are also training rows.
    """

    def __init__(
        self,
        train: Examples,
        validation: Labelled = None,
        test: Labelled = None,
        classes: Sequence[Label] | None = None,
        dialect: Dialect | None = None,
    ) -> None:
        self.train = train
        self.classes = training_classes(train) if classes is None else tuple(classes)
        self.held_out: dict[str, Examples] = {}
        self.overlap: dict[str, int] = {}
        for use, given in {"validation": validation, "test": test}.items():
            if (source := train.splits.get(use) if given is None else given) is not None:
                rows = load_labelled(source, train.columns, use, dialect)
                check_pairing(rows, train.pairs is not None)
                self.held_out[use] = scorable(rows, train.task, self.classes)
                self.overlap[use] = self._report_overlap(rows)

    def report_thinness(self) -> None:
        """Warns of too few rows, and of classes that cannot be held out."""
        train, count = self.train, len(np.unique(self.train.split_groups))
        if count < 2:
            raise InputError(
                f"All rows of {train.source} are one text or one group, so none can be held out. "
                "Add other rows, or check --group."
            )
        if count < FEW_ROWS:
            few = f"{count} different {'texts' if train.groups is None else 'groups'}"
            log.warning(
                f"There are only {few}, so the model will be rough and its score uncertain."
            )
        rows, labels = train.task.flatten(train.required_labels)
        counts = distinct_texts(train.split_groups[rows], labels)
        if lone := [label for label, count in counts.items() if count == 1]:
            log.warning(
                f"{len(lone)} class(es) have a single text or group, which is trained on and "
                f"cannot be validated: {', '.join(map(repr, lone[:10]))}."
            )

    def _report_overlap(self, rows: Examples) -> int:
        def warn(count: int, fault: str) -> None:
            if count:
                some = f"{count} of the {len(rows)} rows of {rows.source}"
                log.warning(f"{some} {fault}, which flatters their score.")

        warn(overlap := int(np.isin(rows.keys, self.train.keys).sum()), "are also training rows")
        if rows.groups is not None and self.train.groups is not None:
            groups = set(self.train.groups) - {""}
            warn(sum(group in groups for group in rows.groups), "share a group with training rows")
        return overlap
