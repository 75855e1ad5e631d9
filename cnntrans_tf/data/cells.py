"""Taking the chosen columns' cells from a table's rows, and letting the rest of each row go."""

from collections.abc import Iterable
from typing import Any

from cnntrans_tf.data.columns import Columns, parts
from cnntrans_tf.data.examples import as_weight
from cnntrans_tf.data.table import Row, Table, as_text
from cnntrans_tf.errors import InputError
from cnntrans_tf.runtime.progress import log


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
        self.table, self.columns = table, columns
        self.numbers: list[int] = []
        self.texts: list[str] = []
        self.pairs: list[str] = []
        self.labels: list[Any] = []
        self.groups: list[str] = []
        self.weights: list[float] = []
        self.others: list[Row] = []
        self.skipped: list[int] = []
        self.empty = self.unlabelled = 0
        first, second, group = parts(columns.text), parts(columns.text_pair), parts(columns.group)
        read = [*columns.texts, *parts(columns.label)]
        others = [name for name in table.columns if name not in read]
        for number, row in rows:
            text = self._text(number, row, first)
            pair = self._text(number, row, second) if second else ""
            if usable_only and not self._is_usable(row, text, pair):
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
            if group:
                self.groups.append(self._text(number, row, group))
            if whole_rows:
                self.others.append({name: row.get(name) for name in others})
            if columns.weight:
                self.weights.append(as_weight(row.get(columns.weight), self.place(-1)))

    def report(self) -> None:
        """Says which rows were left out, and refuses a table that has no others."""
        source, wanted = self.table.source, f"a text in {self.columns.text!r}"
        if self.columns.label is not None:
            wanted += f" and a label in {self.columns.label!r}"
        if not self.numbers:
            problem = f"has no row with {wanted}" if self.skipped else "is empty below its header"
            raise InputError(
                f"{source} {problem}. Add some, or name other columns with --text and --label."
            )
        if self.skipped:
            count, where = len(self.skipped), self.table.places(self.skipped)
            log.warning("%s: skipped %d row(s) without %s, on %s.", source, count, wanted, where)
        if self.empty:
            log.info("%s: passed over %d empty row(s).", source, self.empty)

    def place(self, row: int) -> str:
        """Where one of the kept rows is, for a message."""
        return f"{self.table.source}, {self.table.places([self.numbers[row]])}"

    def _is_usable(self, row: Row, text: str, pair: str) -> bool:
        """A pair with one of its texts is usable. A header that comes again is not."""
        names, has_text = parts(self.columns.label), bool(text.strip() or pair.strip())
        if not names or not has_text:
            return has_text
        if row.get(names[0]) == names[0] and text.endswith(parts(self.columns.text)[-1]):
            return False
        return any(as_text(row.get(name)).strip() not in ("", "{}") for name in names)

    def _label(self, row: Row) -> object:
        """Several columns make one cell, with each column's mark under its name."""
        names = parts(self.columns.label)
        return row[names[0]] if len(names) == 1 else {name: row.get(name) for name in names}

    def _text(self, number: int, row: Row, names: tuple[str, ...]) -> str:
        if len(names) == 1 and type(text := row.get(names[0])) is str:
            return text
        for name in names:
            self._check(number, name, row.get(name))
        return " ".join(text for name in names if (text := as_text(row.get(name))))

    def _check(self, number: int, name: str, value: object) -> None:
        if isinstance(value, list | dict | bytes):
            kind = "bytes that are not UTF-8" if isinstance(value, bytes) else "a list or an object"
            raise InputError(
                f"{self.table.source}, {self.table.places([number])}: {name!r} holds {kind}. "
                "Give each row one plain value there, or name another column."
            )
