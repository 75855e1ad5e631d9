"""Deciding which columns hold the text and the label."""

import re

from cnntrans_tf.data.examples import Columns
from cnntrans_tf.data.json_lines import as_text
from cnntrans_tf.data.tables import Table
from cnntrans_tf.errors import InputError
from cnntrans_tf.progress import log

_PAIRS = [
    ("text", "textpair"),
    ("text1", "text2"),
    ("texta", "textb"),
    ("sentence1", "sentence2"),
    ("sentencea", "sentenceb"),
    ("question1", "question2"),
    ("premise", "hypothesis"),
    ("question", "sentence"),
    ("1string", "2string"),
]
# The first name of each list wins outright. Two of the others are a tie.
_TEXTS = ["text", "sentence", "review", "content", "message", "comment", "body", "tweet"]
_TEXTS += ["document", "question", "utterance", "query"]
_LABELS = ["label", "labels", "class", "category", "target", "sentiment", "intent", "rating"]
_LABELS += ["stars", "topic", "goldlabel", "isduplicate", "y"]
_SAMPLE_ROWS = 2000
_TITLE_ROWS = 10


def find_columns(
    table: Table, named: Columns, preferred: Columns | None = None, labelled: bool = True
) -> Columns:
    """Completes the columns that the user `named`.

    `preferred` are a model's training columns, which are taken where the table has them.
    """
    preferred = preferred or Columns()
    text = _required(table, named.text, "--text")
    pair = _required(table, named.text_pair, "--text-pair")
    label = _required(table, named.label, "--label")
    group = _required(table, named.group, "--group") or _match(table.columns, preferred.group)
    given = [name for name in (text, pair, label, group) if name is not None]
    if len(set(given)) < len(given):
        raise InputError("--text, --text-pair, --label and --group must name different columns.")

    def free() -> list[str]:
        return [name for name in table.columns if name not in (text, pair, label, group)]

    text = text or _match(free(), preferred.text)
    pair = pair or _match(free(), preferred.text_pair)
    label = label or _match(free(), preferred.label)
    if text is None and pair is None:
        matches = ((_match(free(), first), _match(free(), second)) for first, second in _PAIRS)
        text, pair = next((match for match in matches if all(match)), (None, None))
    text = text or _by_name(table, free(), _TEXTS, "text")
    if labelled:
        label = label or _by_name(table, free(), _LABELS, "label")
    text = text or _by_content(table, free(), "text")
    if labelled:
        label = label or _by_content(table, free(), "label")
    several = preferred.multi_label if named.multi_label is None else named.multi_label
    return Columns(text, pair, label if labelled else None, group, several)


def _simple(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _match(columns: list[str], name: str | None) -> str | None:
    if name is None or name in columns:
        return name
    alike = [column for column in columns if _simple(column) == _simple(name) != ""]
    return alike[0] if len(alike) == 1 else None


def _listed(columns: list[str]) -> str:
    return ", ".join(f"{name!r:.40}" for name in columns[:20])


def _required(table: Table, name: str | None, option: str) -> str | None:
    column = _match(table.columns, name)
    if name is not None and column is None:
        raise InputError(
            f"{table.source} has no column {name!r}. "
            f"Give {option} one of: {_listed(table.columns)}."
        )
    return column


def _by_name(table: Table, columns: list[str], names: list[str], role: str) -> str | None:
    found = [column for column in columns if _simple(column) == names[0]]
    found = found or [column for column in columns if _simple(column) in names]
    if len(found) > 1:
        raise InputError(
            f"{table.source}: the {role} could be in any of {_listed(found)}. "
            f"Choose one with --{role}."
        )
    return found[0] if found else None


def _by_content(table: Table, columns: list[str], role: str) -> str:
    """The only column that reads like prose, or the only one whose values repeat."""
    for row, line in zip(table.rows[:_TITLE_ROWS], table.lines, strict=False):
        cells = {_simple(as_text(value)) for value in row.values()}
        if cells & set(_TEXTS) and cells & set(_LABELS):
            raise InputError(
                f"{table.source}: the header seems to be on line {line}. Remove the lines above "
                f"it, or if that line is a row, name the column with --{role}."
            )
    sample = table.rows[:: max(1, len(table.rows) // _SAMPLE_ROWS)]
    found = []
    for column in columns:
        values = [value for row in sample if (value := as_text(row.get(column)).strip())]
        repeats = len(set(values)) <= len(values) / 2
        wordy = sum(len(v.split()) > 1 or not v.isascii() for v in values) > len(values) / 2
        if values and (repeats if role == "label" else wordy and not repeats):
            found.append(column)
    if role == "text" and len(table.columns) == 1:
        found = columns
    if len(found) != 1:
        raise InputError(
            f"{table.source}: cannot find the {role} column among {_listed(table.columns)}. "
            f"Name it with --{role}. The first row must be a header."
        )
    if table.format != "jsonl" and _is_data(table, found[0], role):
        raise InputError(
            f"{table.source} seems to have no header: its first row has {found[0]!r:.60}. "
            f"Add a first row that names the columns, such as text and label, or use --{role}."
        )
    log.warning("%s: taking %r as the %s column.", table.source, found[0], role)
    return found[0]


def _is_data(table: Table, name: str, role: str) -> bool:
    """Whether a header cell is more likely a row's value. Taking it as a name would lose a row."""
    if role == "label":
        return any(as_text(row.get(name)).strip() == name for row in table.rows)
    return len(table.columns) == 1 or len(name.split()) > 3
