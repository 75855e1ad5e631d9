"""Settling which columns hold the text and the label: as named, as in training, or as guessed."""

import dataclasses
import logging
import re
from collections.abc import Sequence
from typing import Annotated

from cnntrans_tf.data.column_guesses import (
    LABELS,
    TEXTS,
    Choice,
    is_prose,
    label_choices,
    match,
    simple,
    stem,
    text_choices,
)
from cnntrans_tf.data.labels import Label, folded, no_label_marks
from cnntrans_tf.data.table import Table
from cnntrans_tf.errors import ColumnError, InputError, option
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.runtime.validation import Choices
from cnntrans_tf.tasks import MULTI_LABEL, SINGLE_LABEL, TASKS, find_task
from cnntrans_tf.tasks.ordinal import ORDINAL
from cnntrans_tf.tasks.task import Task

Names = str | tuple[str, ...]
_ROLES = ("text", "text_pair", "label", "group", "weight", "extra")
_MAX_CHOICES = 6


def parts(names: Names | None) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else names or ()


@dataclasses.dataclass(frozen=True)
class Columns:
    """Each is a name, a nested field such as `fields.text`, or a place from 1.

    Args:
        text: The text. Several, as in `title,body`, are joined.
        text_pair: The second text of a pair.
        label: The label. Several may each hold a label, or a class's 0 or 1.
        group: Rows that share its value are held out together.
        multi_label: Whether a label cell lists several labels. By default that is guessed.
        weight: How much a row counts in training.
        exact_labels: Takes labels as they are spelt: `US` is not `us`, and a rare `-1` is a class.
        extra: Numeric, categorical and yes-or-no columns to use beside the text.
        task: What kind of label it is. By default the labels decide.
        order: For the task `ordinal`, the classes from the lowest, such as `low,medium,high`.

    Example:
        ```python
        clf.fit("tickets.csv", columns=ct.Columns(text=["title", "body"], label="queue"))
        ```
    """

    text: Names | None = None
    text_pair: Names | None = None
    label: Names | None = None
    group: str | None = None
    multi_label: bool | None = None
    weight: str | None = None
    exact_labels: bool = False
    extra: Names | None = None
    task: Annotated[str, Choices(*TASKS)] | None = None
    order: Names | None = None

    def __post_init__(self) -> None:
        if self.order is not None:
            names = self.order.split(",") if isinstance(self.order, str) else self.order
            object.__setattr__(self, "order", tuple(str(name).strip() for name in names))
            object.__setattr__(self, "task", self.task or ORDINAL.name)
        task = self.stated_task
        is_at_odds = self.multi_label not in (None, task == MULTI_LABEL)
        if is_at_odds or (self.order and task != ORDINAL):
            raise InputError(f"The task {self.task} is at odds with another option. Give only one.")
        for role in _ROLES:
            value = getattr(self, role)
            if isinstance(value, list | tuple):
                value = str(value[0]) if len(value) == 1 else tuple(map(str, value)) or None
            object.__setattr__(self, role, str(value) if isinstance(value, int) else value)

    def for_classes(self, classes: Sequence[Label]) -> "Columns":
        """A later file must not have two of these classes merged, or one taken for no label."""
        are_alike = len(set(map(folded, classes))) < len(classes)
        is_exact = self.exact_labels or are_alike or bool(no_label_marks(classes))
        return dataclasses.replace(self, exact_labels=is_exact)

    def for_task(self, task: Task | None) -> "Columns":
        """With None, the labels decide."""
        order = self.order if task == ORDINAL else None
        several = task == MULTI_LABEL if task else None
        name = task.name if task else None
        return dataclasses.replace(self, multi_label=several, task=name, order=order)

    @property
    def stated_task(self) -> Task | None:
        """The one that the labels are to be read for, if that is settled."""
        if self.task:
            return find_task(self.task)
        if self.multi_label is None:
            return None
        return MULTI_LABEL if self.multi_label else SINGLE_LABEL

    @property
    def names(self) -> list[str]:
        return [name for role in _ROLES for name in parts(getattr(self, role))]

    @property
    def texts(self) -> list[str]:
        return [*parts(self.text), *parts(self.text_pair)]


def expected_names(*sets: Columns | None) -> set[str]:
    """The names that would show a row to be the header."""
    chosen = [name for c in sets if c for name in c.names]
    names = {simple(part) for name in chosen for part in [name, *re.split("[,+]", name)]}
    return set(filter(stem, names))


def find_columns(
    table: Table, named: Columns | None, preferred: Columns | None = None, labelled: bool = True
) -> Columns:
    """Completes the columns that the user `named`, and says which were taken.

    `preferred` are a model's training columns. Its texts must be there, if the table has names.
    """
    named = named or Columns()
    preferred = preferred or Columns()
    chosen = {role: _look_up(table, getattr(named, role), role) for role in _ROLES}
    if len(set(_names(chosen))) < len(_names(chosen)):
        raise InputError(
            "A column can be only one of a text, a label, a group, a weight or an extra."
        )
    if labelled and not table.sample:
        raise InputError(f"{table.source} is empty below its header. Add one row for each text.")
    if preferred.extra and not chosen["extra"]:
        chosen["extra"] = _models_extra(table, parts(preferred.extra))
    missing = _take_preferred(table, chosen, preferred)
    chosen |= _guess(table, chosen, labelled, missing)
    if not labelled:
        chosen |= {"label": (), "weight": ()}
    exact = named.exact_labels or preferred.exact_labels
    order = named.order or preferred.order
    found = Columns(**chosen, exact_labels=exact, order=order)  # type: ignore[arg-type]
    return found.for_task(named.stated_task or preferred.stated_task)


def _look_up(table: Table, names: Names | None, role: str) -> tuple[str, ...]:
    """A name comes before a place, and before a list such as `title,body` or `2+3`."""
    places = {str(place): name for place, name in enumerate(table.columns, 1)}
    found: list[str] = []
    for name in parts(names):
        is_whole = name in table.fields or not re.search("[,+]", name)
        for part in [name] if is_whole else map(str.strip, re.split("[,+]", name)):
            columns = match(table.fields, part) or ([places[part]] if part in places else [])
            found += columns
            if not columns:
                raise InputError(
                    f"{table.source} has no column {part!r}. Give {option(role)} one of: "
                    f"{_listed(table.fields)}, or its place from 1 to {len(places)}."
                )
    if role in ("group", "weight") and len(found) > 1:
        raise InputError(f"{option(role)} takes one column, not {_listed(found)}.")
    return tuple(found)


def _models_extra(table: Table, names: Sequence[str]) -> tuple[str, ...]:
    if missing := [name for name in names if not match(table.fields, name)]:
        raise InputError(
            f"{table.source} lacks the model's column {_listed(missing)}. Give a table that has "
            "it, even if its cells are empty."
        )
    return tuple(match(table.fields, name)[0] for name in names)


def _take_preferred(table: Table, chosen: Choice, preferred: Columns) -> list[str]:
    """Adds those that are there to `chosen`, and returns the names of the missing texts.

    None is missed in a table that has no names, or nothing but a text and a label.
    """
    free = [name for name in table.fields if name not in _names(chosen)]
    if not table.named:  # The text may be in another place than in training.
        are_there = all(is_prose(table.values(name)) for name in preferred.texts)
        free = free if are_there else []
    wanted = {role: parts(getattr(preferred, role)) for role in _ROLES[:4] if not chosen[role]}
    for role, names in wanted.items():
        found = tuple(column for name in names for column in match(free, name))
        chosen[role] = found if len(found) == len(names) else ()
    texts = [*wanted.get("text", ()), *wanted.get("text_pair", ())]
    missing = [name for name in texts if stem(name) and not match(free, name)]
    is_plain = set(table.columns) <= set(_ROLES) or (len(table.columns) == 1 and not table.typed)
    is_clear = is_plain and len(missing) == len(texts)
    return [] if is_clear or not table.named or table.roles.get("text") else missing


def _guess(table: Table, chosen: Choice, labelled: bool, missing: list[str]) -> Choice:
    """Takes the only plausible choice for each open role. Otherwise it refuses."""
    problems = [f"it lacks the model's column {_listed(missing)}"] if missing else []
    ways: list[Choice] = [{}]
    for role, find in {"text": text_choices, "label": label_choices}.items():
        if chosen[role] or (role == "label" and not labelled):
            continue
        taken = [*_names(chosen), *_names(ways[0]), *table.bookkeeping]
        if role == "text" and len(table.columns) > 1:
            taken += match(table.columns, "label")
        free = [name for name in table.fields if name not in taken]
        if not free:
            raise InputError(
                f"{table.source} has no column for the {role}, only {_listed(table.columns)}. Add "
                f"one. If each line has a text and a label, say how with {option('separator')} or "
                f"{option('format')}."
            )
        choices = find(table, free)
        options = [_names(choice)[-1] for choice in choices]
        if not choices:
            problems.append(f"none of {_described(table, free)} looks like the {role}")
        elif len(choices) > 1:
            problems.append(f"the {role} could be in any of {_described(table, options)}")
        if role == "text" and len(choices) == 2:
            choices += [
                {"text": tuple(options)},
                {"text": (options[0],), "text_pair": (options[1],)},
            ]
        choices = choices or [{role: (name,)} for name in free]
        ways = [way | choice for way in ways for choice in choices[:_MAX_CHOICES]]
    if problems:
        if missing and chosen["text"]:  # It is a pair's second text that is missing.
            ways = [way | {"text_pair": ("COLUMN",)} for way in ways]
        ways = [way for way in ways if len(set(_names(way))) == len(_names(way))][:_MAX_CHOICES]
        problem = f"{table.source}: {', and '.join(problems)}."
        raise ColumnError(problem, [_typable(table, way) for way in ways])
    _report(table, chosen | ways[0], ways[0], labelled)
    return ways[0]


def _report(table: Table, taken: Choice, guessed: Choice, labelled: bool) -> None:
    roles = [*_ROLES[:2], *(["label"] if labelled else []), "extra"]
    said = (f"{_listed(taken[r])} as the {r.replace('_', ' ')}" for r in roles if taken[r])
    message = f"taking {', and '.join(said)}."
    marked = [name for names in table.roles.values() for name in names]
    usual = [name for name in _names(guessed) if simple(name) in [*TEXTS, *LABELS]]
    if "text_pair" in guessed or set(_names(guessed)) <= {*marked, *usual}:
        log.log(logging.DEBUG if table.typed else logging.INFO, "%s: %s", table.source, message)
    else:
        table.guesses.report(f"{message} {option('text')} and {option('label')} name others.")


def _typable(table: Table, choice: Choice) -> Choice:
    """A place stands in for a name that would not pass as an argument."""
    places = {name: str(place) for place, name in enumerate(table.columns, 1)}

    def typable(name: str) -> str:
        is_plain = name.isprintable() and re.match(r"[^\W\d]", name)
        return name if is_plain else places.get(name, name)

    return {role: tuple(map(typable, names)) for role, names in choice.items()}


def _names(choice: Choice) -> list[str]:
    return [name for names in choice.values() for name in names]


def _listed(columns: Sequence[str]) -> str:
    return ", ".join(f"{name!r:.40}" for name in columns[:20])


def _described(table: Table, columns: list[str]) -> str:
    return ", ".join(
        f"{n!r:.40} (such as {''.join(table.values(n)[:1])!r:.30})" for n in columns[:9]
    )
