"""The exports of labelling tools, and chats. Each is known by its fields, and made a plain table.

Where rows are not `labelled`, as for prediction, they keep every cell.
"""

import collections
import dataclasses
import logging
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from cnntrans_tf.data.column_guesses import could_be_labels
from cnntrans_tf.data.label_cells import decoded, listed_labels
from cnntrans_tf.data.table import Row, Table, as_json, as_text, cell
from cnntrans_tf.errors import InputError, option

_STUDIO_CONTROLS = ("choices", "taxonomy", "rating")  # Those for a whole text.
_STUDIO_ANNOTATIONS = ("annotations", "completions")  # The second is its name before version 1.0.
_STUDIO_COLUMNS = ("id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time")
_CHATS = ("messages", "conversations", "conversation", "contents")


class Tool(NamedTuple):
    matches: Callable[[Table], bool]
    convert: Callable[[Table, bool], Table]


def read_as_export(table: Table, named: str | None, labelled: bool) -> Table:
    """`named` is the format that the user gave."""
    found = next((name for name, tool in TOOLS.items() if tool.matches(table)), None)
    if named and named not in TOOLS:
        if found and labelled:
            table.guesses.report(
                f"it looks like {option('format', found)}, and is read as plain {named}."
            )
        return table
    if (name := named or found) is None:
        return table
    if not named:
        table.guesses.report(
            f"reading it as {name}. {option('format')} says otherwise.", logging.INFO
        )
    try:
        converted = dataclasses.replace(TOOLS[name].convert(table, labelled), format=name)
        collections.deque(converted.scan(), maxlen=0)
    except InputError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"{table.source} is not as {name} exports it ({type(error).__name__}: {error}). "
            f"Export it again, or read it as a plain table with {option('format', table.format)}."
        ) from error
    return converted


def _majority(votes: list[Any]) -> Any:
    """The commonest vote, or None in a tie."""
    ranked = collections.Counter(map(as_json, votes)).most_common(2)
    if not ranked or (len(ranked) == 2 and ranked[0][1] == ranked[1][1]):
        return None
    return next(vote for vote in votes if as_json(vote) == ranked[0][0])


def _opposite(table: Table, label: str) -> str:
    table.guesses.report(f"a no to {label!r} is the class 'not {label}'.")
    return f"not {label}"


def _is_studio(table: Table) -> bool:
    is_flat = {"annotator", "annotation_id", "lead_time"} <= set(table.columns)
    return is_flat or _has_studio_tasks(table)


def _has_studio_tasks(table: Table) -> bool:
    others = set(table.columns) - {"data", "id", "meta", "predictions"}
    if "data" not in table.columns or (others and others.isdisjoint(_STUDIO_ANNOTATIONS)):
        return False
    return any(isinstance(row.get("data"), dict) for row in table.sample)


def _from_studio(table: Table, labelled: bool) -> Table:
    """The fields of a task's `data` become columns, and so does each control, by its name."""
    if not _has_studio_tasks(table):
        return _from_flat_studio(table, labelled)
    fields: dict[str, Any] = {}
    is_multiple: dict[str, bool] = collections.defaultdict(bool)  # For each control.
    for _, task in table.scan():
        fields |= task["data"]
        for answers in _studio_answers(task) if labelled else []:
            for control, answer in answers.items():
                is_multiple[control] |= len(listed_labels(answer) or []) > 1
    if labelled and not is_multiple:
        raise InputError(f"{table.source} has no annotation with choices or a rating. Add some.")
    kept = [name for name in table.columns if name != "data" and (name == "id" or not labelled)]
    names = {name: f"data.{name}" if name in [*is_multiple, *kept] else name for name in fields}

    def flat(task: Row) -> Row:
        row = {name: task[name] for name in kept if name in task}
        row |= {names.get(name, name): value for name, value in task["data"].items()}
        for control, multiple in is_multiple.items():
            winner = _majority([answers.get(control, []) for answers in _studio_answers(task)])
            row[control] = winner if winner or multiple else None
        return row

    columns = [*kept, *names.values(), *is_multiple]
    return table.mapped(flat, columns=columns, roles={"label": [*is_multiple]}, bookkeeping=kept)


def _studio_answers(task: Row) -> Iterator[Row]:
    """For each annotation that counts, its answer to each control. Ground truth overrules."""
    annotations = [each for key in _STUDIO_ANNOTATIONS for each in task.get(key) or []]
    done = [each for each in annotations if not (each.get("was_cancelled") or each.get("skipped"))]
    for annotation in [each for each in done if each.get("ground_truth")] or done:
        answers = {}
        for result in annotation.get("result") or []:
            kind = result.get("type")
            value = result.get("value") or {}
            if kind in _STUDIO_CONTROLS and "start" not in value and value[kind]:  # Not a span.
                chosen = value[kind] if kind == "rating" else sorted(value[kind])
                answers[result.get("from_name", "label")] = {kind: chosen}
        yield answers


def _from_flat_studio(table: Table, labelled: bool) -> Table:
    """Imported columns stand beside the answers, so no name can tell which is the label."""
    ours = [*_STUDIO_COLUMNS, "agreement"]
    values = {name: table.values(name) for name in table.columns if name not in ours}
    annotated = len(table.values("annotation_id"))
    multiple = [name for name in values if any('{"choices"' in v for v in values[name])]
    answers = multiple or [name for name in values if could_be_labels(values[name], annotated)]

    def with_nothing_ticked(row: Row) -> Row:
        is_done = labelled and as_text(row.get("annotation_id"))
        return row | {name: [] for name in multiple if is_done and not as_text(row.get(name))}

    return table.mapped(with_nothing_ticked, roles={"label": answers}, bookkeeping=ours)


def _is_prodigy(table: Table) -> bool:
    if "answer" not in table.columns or {"accept", "label"}.isdisjoint(table.columns):
        return False
    return set() < set(table.values("answer")) <= {"accept", "reject", "ignore"}


def _from_prodigy(table: Table, labelled: bool) -> Table:
    """A `label` or an `accept` list holds only if the `answer` is accept."""
    if not labelled:
        return table
    column = "accept" if "accept" in table.columns else "label"
    if column not in table.columns:
        raise KeyError(column)
    asked: dict[str, dict[str, str]] = collections.defaultdict(dict)  # By text, and then by label.
    first_rows: dict[str, int] = {}
    several = False
    for number, row in table.read():
        config = row.get("config")
        several |= isinstance(config, dict) and config.get("choice_style") == "multiple"
        several |= len(listed_labels(row.get("accept")) or []) > 1
        if column == "label" and as_text(row.get("label")):
            asked[as_text(row.get("text"))][as_text(row["label"])] = as_text(row.get("answer"))
            first_rows.setdefault(as_text(row.get("text")), number)
    labels = {label for answers in asked.values() for label in answers}
    has_passes = "text" in table.columns and any(len(answers) > 1 for answers in asked.values())
    if has_passes:
        table.guesses.report("a text's answers about each label make one row.")

    def label_of(row: Row) -> object:
        answer = as_text(row.get("answer")) or "accept"
        if has_passes:
            answers = asked[as_text(row.get("text"))]
            accepted = [label for label in answers if answers[label] in ("accept", "")]
            return accepted if accepted or answers == dict.fromkeys(labels, "reject") else None
        if answer == "reject" and len(labels) == 1:  # Only then does a no say what the text is.
            return _opposite(table, *labels)
        chosen = listed_labels(row.get("accept"))
        label = row.get("label") if chosen is None else chosen
        return label if answer == "accept" and (label != [] or several) else None

    def read() -> Iterator[tuple[int, Row]]:
        for number, row in table.read():
            if not has_passes or first_rows.get(as_text(row.get("text")), number) == number:
                answer = None if row.get("answer") == "ignore" else row.get("answer", "accept")
                yield number, row | {column: label_of(row), "answer": answer}

    return dataclasses.replace(table, read=read, roles={"label": [column]})


def _from_doccano(table: Table, labelled: bool) -> Table:
    def unless_empty(row: Row) -> Row:
        """doccano exports the texts that nobody has labelled yet, too."""
        return row | {"label": None} if labelled and row.get("label") == [] else row

    texts = [name for name in ("text", "data") if name in table.columns]
    return table.mapped(unless_empty, roles={"text": texts[:1]}, label_separator="#")


def _is_spacy(table: Table) -> bool:
    return "cats" in table.columns and any(value[0] == "{" for value in table.values("cats"))


def _from_spacy(table: Table, labelled: bool) -> Table:
    if not labelled:
        return table
    if "cats" not in table.columns:
        raise KeyError("cats")
    cells = (decoded(row.get("cats")) for _, row in table.read())
    asked = {frozenset(cats) for cats in cells if cats and isinstance(cats, dict)}
    labels = frozenset().union(*asked)
    if len(asked) > 1:
        table.guesses.report("some rows' 'cats' leave classes out. Those count as not chosen.")

    def with_opposite(row: Row) -> Row:
        is_no = len(labels) == 1 and decoded(row.get("cats")) and listed_labels(row["cats"]) == []
        return row | {"cats": [_opposite(table, *labels)]} if is_no else row

    return table.mapped(with_opposite, roles={"label": ["cats"]})


def _argilla_questions(table: Table) -> list[str]:
    """The fields with people's responses, in a flat export or a nested one."""
    flat = [name for name in table.columns if name.endswith(".responses")]
    if {"fields", "responses"} <= set(table.columns):
        return [name for name in table.fields if name.rpartition(".")[0] == "responses"]
    return flat


def _from_argilla(table: Table, labelled: bool) -> Table:
    """The label is what most people answered, and never the model's suggestion."""
    questions = _argilla_questions(table) if labelled else []

    def answered(row: Row) -> Row:
        answers = {}
        for name in questions:
            given: Any = decoded(cell(row, name)) or []
            statuses: Any = decoded(row.get(f"{name}.status")) or ["submitted"] * len(given)
            votes = [each["value"] if isinstance(each, dict) else each for each in given]
            votes = [v for v, status in zip(votes, statuses, strict=True) if status == "submitted"]
            answers[name] = _majority([sorted(v) if isinstance(v, list) else v for v in votes])
        return row | answers

    others = [name for name in table.fields if name.startswith(("suggestions", "metadata"))]
    return table.mapped(answered, roles={"label": questions}, bookkeeping=others)


def _chat_column(table: Table) -> str | None:
    chats = (name for name in _CHATS if name in table.columns)
    return next((n for n in chats if any(v.startswith("[{") for v in table.values(n))), None)


def _from_chat(table: Table, labelled: bool) -> Table:
    """The text is the user's last turn, and the label the answer to it."""
    column = _chat_column(table) or _CHATS[0]

    def flat(row: Row) -> Row:
        text = label = None
        turns: Any = decoded(row[column])
        for turn in turns:
            said = turn.get("content") or turn.get("value") or turn.get("parts")
            if isinstance(said, list):
                said = " ".join(part.get("text", "") for part in said)
            if (role := turn.get("role") or turn["from"]) in ("user", "human"):
                text = said
                label = None
            elif role in ("assistant", "gpt", "model"):
                label = said
        return row | {"text": text} | ({"label": label} if labelled else {})

    added = ["text", "label"] if labelled else ["text"]
    columns = list(dict.fromkeys([*table.columns, *added]))
    return table.mapped(flat, columns=columns, roles={name: [name] for name in added})


TOOLS = {
    "label-studio": Tool(_is_studio, _from_studio),
    "prodigy": Tool(_is_prodigy, _from_prodigy),
    "doccano": Tool(lambda table: {"id", "label", "Comments"} <= set(table.columns), _from_doccano),
    "spacy": Tool(_is_spacy, _from_spacy),
    "argilla": Tool(lambda table: bool(_argilla_questions(table)), _from_argilla),
    "chat": Tool(lambda t: "text" not in t.columns and bool(_chat_column(t)), _from_chat),
}
