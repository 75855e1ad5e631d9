"""The plausible choices of a table's text and label. A name counts only if the values agree."""

import statistics
from collections.abc import Collection

from cnntrans_tf.data import column_names as usual
from cnntrans_tf.data.column_names import simple, stem
from cnntrans_tf.data.label_lists import NO, YES
from cnntrans_tf.data.labels import folded
from cnntrans_tf.data.table import Table, as_text
from cnntrans_tf.errors import option

Choice = dict[str, tuple[str, ...]]  # The columns for each role, such as `text`.


def match(columns: Collection[str], name: str) -> list[str]:
    """The one column of that name, if there is one. Case, spaces and underscores do not matter."""
    alike = [column for column in columns if simple(column) == simple(name) != ""]
    return [name] if name in columns else alike if len(alike) == 1 else []


def text_choices(table: Table, free: list[str]) -> list[Choice]:
    if marked := [name for name in table.roles.get("text", ()) if name in free]:
        return [{"text": (name,)} for name in marked]
    for names in usual.PAIRS:
        first, second = (tuple(match(free, name)) for name in names)
        if first and second:
            return [{"text": first, "text_pair": second}]
    values = {name: table.values(name) for name in free if simple(name) not in usual.LABELS}
    values = {name: cells for name, cells in values.items() if not usual.are_references(cells)}
    worded = [name for name in values if usual.has_words(values[name])]
    # A few canned values are no texts, but texts may come once for each annotator.
    varied = [name for name in worded if len(set(values[name])) ** 2 >= len(values[name])]
    distinct = [name for name in varied if not usual.repeats(values[name])]
    titles = _named(distinct, usual.TITLES)
    prose = [name for name in worded if usual.is_prose(values[name]) and name not in titles]
    bodies = [n for n in prose if n in distinct and len(values[n]) > len(table.sample) / 4]

    named = _named(varied, ["text"]) or _named(varied, usual.TEXTS)
    if any(name not in bodies or len(values[name]) <= len(table.sample) / 2 for name in named):
        named += [name for name in bodies if name not in named]
    found = named or bodies
    if len(found) == 2 and not table.named:
        first_size, second_size = (statistics.median(map(len, values[name])) for name in found)
        if second_size > 2 * first_size:
            titles = found[:1]
            found = found[1:]
    if found:
        title = titles if len(titles) == 1 else []
        return [{"text": (*title, name)} for name in found]
    last = list(values) if len(table.columns) == 1 else _named(list(values), ["text"])
    return [{"text": (name,)} for name in titles or _named(worded, usual.TEXTS) or prose or last]


def label_choices(table: Table, free: list[str]) -> list[Choice]:
    if marked := [name for name in table.roles.get("label", ()) if name in free]:
        return [{"label": (name,)} for name in marked]
    free = [name for name in free if not usual.MODELS_OUTPUT.search(simple(name))]
    values = {name: table.values(name) for name in free}
    likely = [name for name in free if usual.could_be_labels(values[name], len(table.sample))]
    named = [name for name in free if stem(name) in usual.LABELS]
    strong = [name for name in named if stem(name) not in usual.WEAK_LABELS]
    if plain := _named(free, usual.PLAIN_LABELS):
        found = plain
        rivals = [name for name in named if stem(name) == stem(plain[0])]
    elif any(1 < len(set(values[name])) < len(values[name]) for name in strong):
        found = named
        rivals = likely
    else:
        filled = [name for name in free if len(values[name]) > len(table.sample) / 2]
        repeated = [name for name in filled if len(set(values[name])) < len(values[name])]
        found = list(dict.fromkeys([*named, *likely])) or repeated
        rivals = []
        marks = [name for name in free if is_indicator(table, name)]
        if len(marks) > 1 and not named and set(found) <= set(marks):
            return [{"label": tuple(marks)}]
    choices = list(dict.fromkeys(_with_numbered(table, name, free) for name in found))
    others = [name for name in rivals if not any(name in choice for choice in choices)]
    if len(choices) == 1 and others:
        table.guesses.report(
            f"not reading {others!r:.200}, which could hold labels. See {option('label')}."
        )
    return [{"label": names} for names in choices]


def is_indicator(table: Table, column: str) -> bool:
    """Whether it says yes in some rows, and no or nothing in the others."""
    values = table.values(column)
    seen = set(map(folded, set(values))) | ({""} if len(values) < len(table.sample) else set())
    return bool(seen <= YES | NO and seen & YES and seen & NO)


def _named(columns: list[str], names: list[str]) -> list[str]:
    return [column for column in columns if simple(column) in names]


def _with_numbered(table: Table, column: str, free: list[str]) -> tuple[str, ...]:
    """`label`, `label2` and so on, if they draw on one set, and not as votes that may agree."""
    first, *later = family = [name for name in free if stem(name) == stem(column)]
    more = {value for name in later for value in table.values(name)}
    if not more or len(more.intersection(table.values(first))) < len(more) / 2:
        return (column,)
    rows = ([text for name in family if (text := as_text(row.get(name)))] for row in table.sample)
    agreeing = sum(len(set(row)) < len(row) for row in rows)
    return tuple(family) if agreeing < len(table.sample) / 20 else (column,)
