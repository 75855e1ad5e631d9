"""Taking the chosen columns' cells from a table's rows, and letting the rest of each row go."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from cnntrans_tf.data import Examples, limits
from cnntrans_tf.data.column_guesses import stem
from cnntrans_tf.data.columns import Columns, Names, parts
from cnntrans_tf.data.examples import Reading, as_weight
from cnntrans_tf.data.label_cells import NO, YES, read_labels
from cnntrans_tf.data.labels import folded, no_label_marks
from cnntrans_tf.data.table import Row, Table, as_text, cell
from cnntrans_tf.errors import InputError, option
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.tasks import SINGLE_LABEL
from cnntrans_tf.tasks.regression import REGRESSION
from cnntrans_tf.tasks.task import Task

_RARE = 0.2


class Cells:
    """With `usable_only`, a row with no text or no label is left out, and counted."""

    def __init__(
        self,
        table: Table,
        columns: Columns,
        rows: Iterable[tuple[int, Row]],
        usable_only: bool = False,
        whole_rows: bool = False,
    ) -> None:
        self.table = table
        self.columns = columns
        self.numbers: list[int] = []
        self.texts: list[str] = []
        self.pairs: list[str] = []
        self.labels: list[Any] = []
        self.groups: list[str] = []
        self.weights: list[float] = []
        self.extra: list[list[str]] = []
        self.others: list[Row] = []
        self.skipped: list[int] = []
        self.empty = self.unlabelled = 0
        self._blanks = {"", "{}", *self._no_label_marks()}
        self._are_marks = self._has_marks()
        read = [*columns.texts, *parts(columns.label)]
        others = [name for name in table.columns if name not in read]
        for number, row in rows:
            text = self._text(number, row, columns.text)
            pair = self._text(number, row, columns.text_pair)
            extra = [self._text(number, row, name).strip() for name in parts(columns.extra)]
            if usable_only and not self._is_usable(row, text, "".join([pair, *extra])):
                if any(as_text(value).strip() for value in row.values()):
                    self.skipped.append(number)
                    self.unlabelled += bool(text.strip())
                else:
                    self.empty += 1
                continue
            self.numbers.append(number)
            self.texts.append(text)
            self.pairs.append(pair)
            if columns.label is not None:
                self.labels.append(self._label(row))
            if columns.group:
                self.groups.append(self._text(number, row, columns.group))
            if extra:
                self.extra.append(extra)
            if whole_rows:
                self.others.append({name: row.get(name) for name in others})
            if columns.weight:
                self.weights.append(as_weight(cell(row, columns.weight), self.place(-1)))

    def examples(self) -> Examples:
        table = self.table
        columns = self.columns
        labels = None
        task: Task = SINGLE_LABEL
        if columns.label is not None:
            settings = columns.stated_task, columns.exact_labels
            labels, task = read_labels(table, self.labels, *settings, self.place)
        return Examples(
            self.texts,
            None if columns.text_pair is None else self.pairs,
            labels,
            columns,
            table.source,
            tuple(self.skipped),
            lines=np.array(self.numbers, int),
            reading=Reading(table.format, table.columns, list(table.guesses), self.unlabelled),
            task=task,
            extra=np.array(self.extra, object) if columns.extra else None,
            task_stated=columns.stated_task is not None,
            splits=table.splits,
            paths=(table.source,),
            other_cells=np.array(self.others, object) if self.others else None,
            weights=np.array(self.weights) if columns.weight else None,
        ).with_groups(self.groups if columns.group else None)

    def report(self) -> None:
        """Says which rows were left out, and refuses a table that has no others."""
        source = self.table.source
        wanted = f"a text in {self.columns.text!r}"
        if self.columns.label is not None:
            wanted += f" and a label in {self.columns.label!r}"
        if not self.numbers:
            raise InputError(f"{source} has no row with {wanted}. Add some.")
        if self.skipped:
            count = len(self.skipped)
            where = self.table.places(self.skipped)
            log.warning("%s: skipped %d row(s) without %s, on %s.", source, count, wanted, where)
        if self.empty:
            log.info("%s: passed over %d empty row(s).", source, self.empty)

    def place(self, row: int) -> str:
        """Where one of the kept rows is, for a message."""
        return self.table.place(self.numbers[row])

    def _is_usable(self, row: Row, text: str, rest: str) -> bool:
        """A row with just a second text or an extra is usable. A header that comes again is not."""
        names = parts(self.columns.label)
        has_text = bool(text.strip() or rest.strip())
        if not names or not has_text:
            return has_text
        if row.get(names[0]) == names[0] and text.endswith(parts(self.columns.text)[-1]):
            return False
        return any(as_text(cell(row, name)).strip() not in self._blanks for name in names)

    def _no_label_marks(self) -> list[str]:
        """Such as a rare `-1` beside class numbers, for a row on which annotators did not agree."""
        is_exact = self.columns.exact_labels or self.columns.stated_task == REGRESSION
        if not isinstance(self.columns.label, str) or is_exact:
            return []
        values = self.table.values(self.columns.label)
        marks = [m for m in no_label_marks(set(values)) if values.count(m) < _RARE * len(values)]
        if marks:
            self.table.guesses.report(
                f"taking {marks} for no label. {option('exact_labels')} says not."
            )
        elif set(values) == {"-1", "0", "1"} and values.count("-1") < _RARE * len(values) / 2:
            self.table.guesses.report("-1 is a rare class. If it means no label, blank it out.")
        return marks

    def _has_marks(self) -> bool:
        """Whether several label columns say yes or no to a class each, and do not name labels."""
        names = parts(self.columns.label)
        seen = {folded(value) for name in names for value in set(self.table.values(name))}
        are_numbered = len(set(map(stem, names))) == 1
        return seen <= YES | NO or not (are_numbered or seen.isdisjoint(YES | NO))

    def _label(self, row: Row) -> object:
        """Several columns make one cell: a list of their labels, or each one's mark by its name."""
        cells = {name: cell(row, name) for name in parts(self.columns.label)}
        if len(cells) == 1:
            return cells.popitem()[1]
        return cells if self._are_marks else list(cells.values())

    def _text(self, number: int, row: Row, names: Names | None) -> str:
        values = {name: cell(row, name) for name in parts(names)}
        for name, value in values.items():
            if isinstance(value, str) and len(value) > limits.MAX_FIELD:
                limits.check_field(len(value), self.table.place(number))
            if isinstance(value, list | dict | bytes):
                is_bytes = isinstance(value, bytes)
                kind = "bytes that are not UTF-8" if is_bytes else "a list or an object"
                raise InputError(
                    f"{self.table.place(number)}: {name!r} holds {kind}. Give each row one plain "
                    "value there, or name another column."
                )
        return " ".join(filter(None, map(as_text, values.values())))
