"""Deciding which columns hold the text and the label."""

import dataclasses
import re
import statistics
from collections.abc import Sequence

from cnntrans_tf.data import column_names as usual
from cnntrans_tf.data.column_names import simple
from cnntrans_tf.data.label_lists import NO, YES
from cnntrans_tf.data.labels import Label, folded
from cnntrans_tf.data.table import Table, as_text
from cnntrans_tf.errors import InputError

Names = str | tuple[str, ...]


def parts(names: Names | None) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else names or ()


@dataclasses.dataclass(frozen=True)
class Columns:
    """The columns that hold the text, a pair's second text, the label, the group and the weight.

    Each is a name, or a place from 1. A text may be a list of them, which are joined. So may the
    label, if there is a 0/1 column for each class.
    `multi_label` says whether a label cell lists several labels. By default that is guessed.
    `exact_labels` keeps spellings such as `US` and `us` apart, which are otherwise one class.
    """

    text: Names | None = None
    text_pair: Names | None = None
    label: Names | None = None
    group: str | None = None
    multi_label: bool | None = None
    weight: str | None = None
    exact_labels: bool = False

    def __post_init__(self) -> None:
        for field in ("text", "text_pair", "label", "group", "weight"):
            if isinstance(value := getattr(self, field), list | tuple):
                value = tuple(map(str, value)) if len(value) != 1 else str(value[0])
            object.__setattr__(self, field, str(value) if isinstance(value, int) else value)

    @property
    def are_named(self) -> bool:
        return bool(self.names)

    def for_classes(self, classes: Sequence[Label]) -> "Columns":
        """Where two classes differ only in spelling, no later file may have them merged."""
        are_alike = len(set(map(folded, classes))) < len(classes)
        return dataclasses.replace(self, exact_labels=self.exact_labels or are_alike)

    @property
    def names(self) -> list[str]:
        return [*self.texts, *parts(self.label), *parts(self.group), *parts(self.weight)]

    @property
    def texts(self) -> list[str]:
        return [*parts(self.text), *parts(self.text_pair)]


def expected_names(*sets: Columns | None) -> set[str]:
    """The names that would show a row to be the header."""
    chosen = [name for c in sets if c for name in c.names]
    names = {simple(part) for name in chosen for part in [name, *re.split("[,+]", name)]}
    return {name for name in names if not re.fullmatch(r"(column)?\d*", name)}


def find_columns(
    table: Table, named: Columns | None, preferred: Columns | None = None, labelled: bool = True
) -> Columns:
    """Completes the columns that the user `named`.

    `preferred` are a model's training columns, which are taken where the table has them.
    """
    named = named or Columns()
    text = _required(table, named.text, "--text")
    pair = _required(table, named.text_pair, "--text-pair")
    label = _required(table, named.label, "--label")
    group = _required_one(table, named.group, "--group")
    weight = _required_one(table, named.weight, "--weight")

    def taken() -> list[str]:
        return [name for names in (text, pair, label, group, weight) for name in parts(names)]

    def free() -> list[str]:
        used = [*taken(), *table.bookkeeping]
        return [name for name in table.columns if name not in used]

    if len(set(taken())) < len(taken()):
        raise InputError("--text, --text-pair, --label, --group and --weight must all differ.")
    if preferred and (table.named or _holds_texts(table, preferred)):
        text = _match_all(free(), preferred.text) if text is None else text
        pair = _match_all(free(), preferred.text_pair) if pair is None else pair
        label = _match_all(free(), preferred.label) if label is None else label
        group = _match(free(), preferred.group) if group is None else group
    if text is None:
        text = _by_role(table, free(), usual.TEXTS, "text")
    if labelled and label is None:
        label = _by_role(table, free(), usual.LABELS, "label")
    if text is None and pair is None:
        matches = ((_match(free(), first), _match(free(), second)) for first, second in usual.PAIRS)
        text, pair = next((match for match in matches if all(match)), (None, None))
    if text is None:
        text = _by_name(table, free(), usual.TEXTS, "text")
    if labelled and label is None:
        label = _by_name(table, free(), usual.LABELS, "label")
        if label is not None and simple(label) not in ("label", "labels"):
            _mention_indicators(table, free(), label)
    if text is None:
        text = _find_text(table, free())
    if labelled and label is None:
        label = _find_label(table, free())
    several = (preferred or named).multi_label if named.multi_label is None else named.multi_label
    exact = named.exact_labels or bool(preferred and preferred.exact_labels)
    if not labelled:
        label = weight = None
    return Columns(text, pair, label, group, several, weight, exact)


def has_label_name(table: Table) -> bool:
    return bool(table.roles.get("label")) or any(simple(n) in usual.LABELS for n in table.columns)


def _match(columns: list[str], name: str | None) -> str | None:
    if name is None or name in columns:
        return name
    alike = [column for column in columns if simple(column) == simple(name) != ""]
    return alike[0] if len(alike) == 1 else None


def _match_all(columns: list[str], names: Names | None) -> Names | None:
    found = [match for name in parts(names) if (match := _match(columns, name)) is not None]
    return _joined(found) if found and len(found) == len(parts(names)) else None


def _joined(names: list[str]) -> Names:
    return names[0] if len(names) == 1 else tuple(names)


def _listed(columns: list[str]) -> str:
    return ", ".join(f"{name!r:.40}" for name in columns[:20])


def _required(table: Table, names: Names | None, option: str) -> Names | None:
    """A name comes before a place, and before a list such as `title,body` or `2+3`."""
    found, places = [], {str(place): name for place, name in enumerate(table.columns, 1)}
    for name in parts(names):
        whole = name in table.columns or not re.search("[,+]", name)
        for part in [name] if whole else map(str.strip, re.split("[,+]", name)):
            column = _match(table.columns, part)
            if (column := places.get(part) if column is None else column) is None:
                raise InputError(
                    f"{table.source} has no column {part!r}. Give {option} one of: "
                    f"{_listed(table.columns)}, or its place from 1 to {len(places)}."
                )
            found.append(column)
    return _joined(found) if found else None


def _required_one(table: Table, name: str | None, option: str) -> str | None:
    column = _required(table, name, option)
    if isinstance(column, tuple):
        raise InputError(f"{option} takes one column, not {_listed(list(column))}.")
    return column


def _by_name(table: Table, columns: list[str], names: list[str], role: str) -> str | None:
    found = [column for column in columns if simple(column) == names[0]]
    found = found or [column for column in columns if simple(column) in names]
    if len(found) > 1:
        raise _ambiguous(table, found, role)
    return found[0] if found else None


def _by_role(table: Table, columns: list[str], names: list[str], role: str) -> str | None:
    """The column that the source marks. Of several, a usual name decides."""
    marked = [column for column in table.roles.get(role, ()) if column in columns]
    if len(marked) < 2:
        return marked[0] if marked else None
    if (named := _by_name(table, marked, names, role)) is None:
        raise _ambiguous(table, marked, role)
    table.guesses.report(f"taking {named!r} as the {role}, of {_listed(marked)}.")
    return named


def _values(table: Table, column: str) -> list[str]:
    return [value for row in table.sample if (value := as_text(row.get(column)).strip())]


def _holds_texts(table: Table, columns: Columns) -> bool:
    """Without a header, a file to predict may have its text in another place than training's."""
    return all(
        name in table.columns and usual.is_prose(_values(table, name)) for name in columns.texts
    )


def _find_text(table: Table, columns: list[str]) -> Names:
    """The only column that reads like prose, or a title with the body that follows it."""
    if len(table.columns) == len(columns) == 1:
        return columns[0]
    prose = {name: values for name in columns if usual.is_prose(values := _values(table, name))}
    found = [name for name in prose if not usual.repeats(prose[name])] or list(prose)
    found = [name for name in found if len(prose[name]) > len(table.sample) / 4] or found
    if len(found) == 2 and table.columns.index(found[1]) == table.columns.index(found[0]) + 1:
        title, body = (statistics.median(map(len, prose[name])) for name in found)
        if simple(found[0]) in usual.TITLES or (not table.named and body > 2 * title):
            table.guesses.report(f"joining {_listed(found)} into the text. --text names others.")
            return tuple(found)
    return _only(table, found, "text")


def _indicators(table: Table, columns: list[str]) -> list[str]:
    """The columns that say yes in some rows, and no or nothing in the others."""
    marks = {name: {as_text(row.get(name)) for row in table.sample} for name in columns}
    words = {name: set(map(folded, values)) for name, values in marks.items() if len(values) < 9}
    return [name for name, seen in words.items() if seen <= YES | NO and seen & YES and seen & NO]


def _mention_indicators(table: Table, others: list[str], label: str) -> None:
    if len(others) > 1 and label in (found := _indicators(table, [label, *others])) and found[2:]:
        table.guesses.report(
            f"taking {label!r} alone as the label. If each of {_listed(found)} is a class, name "
            "them all, as in --label A,B,C."
        )


def _find_label(table: Table, columns: list[str]) -> Names:
    """The only column that is mostly filled, with values that repeat and are not all one.

    Or several, if each is one class's 0 or 1.
    """
    filled = {n: v for n in columns if len(v := _values(table, n)) > len(table.sample) / 2}
    repeating = [name for name, values in filled.items() if usual.repeats(values)]
    found = [name for name in repeating if len(set(filled[name])) > 1] or repeating
    found = found or [name for name, values in filled.items() if len(set(values)) < len(values)]
    is_clear = len(found) == 1 and len(set(filled[found[0]])) > 1
    indicators = [] if is_clear else _indicators(table, columns)
    if len(indicators) > 1 and set(found) <= set(indicators):
        table.guesses.report(f"each of {_listed(indicators)} is a class. --label names others.")
        return tuple(indicators)
    return _only(table, found, "label")


def _only(table: Table, found: list[str], role: str) -> str:
    if len(found) > 1:
        raise _ambiguous(table, found, role)
    if not table.sample:
        raise InputError(f"{table.source} is empty below its header. Add one row for each text.")
    if not found:
        lines = " It was read as plain lines: see --format." if table.format == "lines" else ""
        raise InputError(
            f"{table.source}: cannot find the {role} column among {_listed(table.columns)}. "
            f"Name it with --{role}.{lines}"
        )
    table.guesses.report(f"taking {found[0]!r} as the {role} column.")
    return found[0]


def _ambiguous(table: Table, found: list[str], role: str) -> InputError:
    joining = "--text A,B joins two, and --text-pair makes a pair."
    if role == "label":
        joining = "--label A,B,C takes a 0/1 column for each class."
    shown = (
        f"{name!r:.40} (such as {''.join(_values(table, name)[:1])!r:.30})" for name in found[:20]
    )
    return InputError(
        f"{table.source}: the {role} could be in any of {', '.join(shown)}. "
        f"Choose one with --{role}, by its name or its place. {joining}"
    )
