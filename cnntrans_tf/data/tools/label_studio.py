"""Label Studio's JSON, whose tasks are nested, and its CSV, TSV and JSON-MIN, which are flat."""

import collections
from typing import Any

from cnntrans_tf.data.label_lists import CONTROLS
from cnntrans_tf.data.table import Row, Table, as_json
from cnntrans_tf.errors import InputError

_ANNOTATIONS = ("annotations", "completions")  # The second is its name before version 1.0.
_BOOKKEEPING = ("id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time")


def matches(table: Table) -> bool:
    return _is_nested(table) or {"annotator", "annotation_id", "lead_time"} <= set(table.columns)


def convert(table: Table, labelled: bool) -> Table:
    """The fields of a task's `data` become columns, and so does each control, by its name."""
    if not _is_nested(table):
        return table.mapped(bookkeeping=(*_BOOKKEEPING, "agreement"))
    fields: dict[str, Any] = {}
    controls: dict[str, Any] = {}
    disputed = []
    for number, task in table.scan():
        try:
            fields |= task["data"]
            labels = _labels(task) if labelled else {}
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"{table.source}, {table.places([number])}: not a Label Studio task with 'data' "
                "and 'annotations'. Export it again as JSON."
            ) from error
        controls |= labels
        if None in labels.values():
            disputed.append(number)
    if labelled and not controls:
        table.guesses.report("no task has an annotation with choices, a taxonomy or a rating.")
    if disputed:
        where = table.places(disputed)
        table.guesses.report(f"no label has the most votes on {where}, so none is taken there.")
    kept = [name for name in table.columns if name != "data" and (name == "id" or not labelled)]
    names = {name: f"data.{name}" if name in [*controls, *kept] else name for name in fields}

    def flat(task: Row) -> Row:
        row = {name: task[name] for name in kept if name in task}
        row |= {names.get(name, name): value for name, value in (task.get("data") or {}).items()}
        return row | (_labels(task) if labelled else {})

    return table.mapped(
        flat,
        columns=[*kept, *names.values(), *controls],
        roles={"label": list(controls)},
        bookkeeping=kept,
    )


def _is_nested(table: Table) -> bool:
    others = set(table.columns) - {"data", "id", "meta", "predictions"}
    if "data" not in table.columns or (others and others.isdisjoint(_ANNOTATIONS)):
        return False
    return any(isinstance(row.get("data"), dict) for row in table.sample)


def _labels(task: Row) -> Row:
    """For each control, what most annotations say, or None in a tie. Ground truth overrules."""
    annotations = [each for key in _ANNOTATIONS for each in task.get(key) or []]
    done = [each for each in annotations if not (each.get("was_cancelled") or each.get("skipped"))]
    votes = collections.defaultdict(list)
    for annotation in [each for each in done if each.get("ground_truth")] or done:
        for result in annotation.get("result") or []:
            value = result.get("value") or {}
            # A result with a `start` is about a span, and not about the text.
            if (kind := result.get("type")) in CONTROLS and "start" not in value:
                chosen = value[kind] if kind == "rating" else sorted(value[kind])
                votes[result.get("from_name", "label")].append({kind: chosen})
    return {control: _majority(values) for control, values in votes.items()}


def _majority(votes: list[Row]) -> Row | None:
    (winner, count), *others = collections.Counter(map(as_json, votes)).most_common(2)
    if others and others[0][1] == count:
        return None
    return next(vote for vote in votes if as_json(vote) == winner)
