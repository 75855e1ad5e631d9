"""Whether a new model is safe in an old one's place, on the same rows."""

import collections
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import msgspec
import numpy as np
import scipy

from cnntrans_tf.data import Columns, Examples, as_examples, read_examples
from cnntrans_tf.data.column_guesses import PLAIN_LABELS, match
from cnntrans_tf.data.columns import expected_names, parts
from cnntrans_tf.data.dialect import Dialect
from cnntrans_tf.data.examples import Texts
from cnntrans_tf.data.labels import Label, Labels, class_numbers, folded
from cnntrans_tf.data.opening import Source, is_source, open_table
from cnntrans_tf.data.reading import source_paths
from cnntrans_tf.data.table import Row, Table, as_text
from cnntrans_tf.errors import InputError
from cnntrans_tf.metrics.intervals import paired_interval
from cnntrans_tf.metrics.scores import Scores, classes_with, score_agreement, score_forecast
from cnntrans_tf.model.folder import read_model_or_export
from cnntrans_tf.model.latency import footprint
from cnntrans_tf.model.predictions import prediction_columns
from cnntrans_tf.model.trained_model import TrainedModel
from cnntrans_tf.model.training_hashes import were_trained_on
from cnntrans_tf.reports.pages import ResultFiles, result_files, write_page
from cnntrans_tf.reports.tables import save_table
from cnntrans_tf.storage.paths import PathLike
from cnntrans_tf.tasks.agreement import Agreement
from cnntrans_tf.tasks.decision import Outputs
from cnntrans_tf.tasks.task import UNSEEN

if TYPE_CHECKING:
    from cnntrans_tf.estimator import TextEstimator

_ALPHA = 0.025  # Of a false alarm overall. The classes together have as much again.


class Side(msgspec.Struct, frozen=True, kw_only=True):
    """One of the two models. Its `scores` are `evaluate`'s, and `unanswered` is a share of rows."""

    path: str
    scores: Scores | None
    unanswered: float
    bytes: int
    latency_ms: float


class Lead(msgspec.Struct, frozen=True):
    """The new model's over the old one's, in the `metric`, with its 95% interval."""

    metric: str
    old: float
    new: float
    difference: float
    interval: tuple[float, float]
    worse: bool


class ClassLead(msgspec.Struct, frozen=True):
    """A class's F1 under each model, and whether the new one is clearly `worse` on it."""

    rows: int
    old: float
    new: float
    worse: bool


class ClassChanges(msgspec.Struct, frozen=True):
    """`lower` has each class whose F1 fell, the most first. `worse` names the clear falls."""

    added: list[str]
    removed: list[str]
    worse: list[str] = []
    lower: dict[str, ClassLead] = {}


class Difference(msgspec.Struct, frozen=True, kw_only=True):
    """What `diff` finds.

    Attributes:
        worse: Whether the new model is clearly worse, overall or on a class.
        verdict: That, in words.
        rows: Those that were compared, of which `changed` have another answer now.
        rows_in_training: Those that were left out, since either model was trained on them.
        lead: None if the rows have no labels.
        moves: The commonest changes, each as the old answer, the new one and a count.
    """

    worse: bool
    verdict: str
    source: str
    rows: int
    changed: int
    rows_in_training: int
    old: Side
    new: Side
    lead: Lead | None
    classes: ClassChanges
    moves: list[tuple[str, str, int]]


class _Answers(NamedTuple):
    model: TrainedModel
    rows: Examples
    outputs: Outputs

    def columns(self, name: str) -> dict[str, Sequence[object]]:
        return prediction_columns(self.model.manifest, self.outputs, name=name)

    def side(self, path: str) -> Side:
        model = self.model
        scores = None
        if self.rows.labels is not None:
            scores = score_forecast(model.forecast(self.rows, self.outputs), model.manifest.classes)
        is_withheld = model.task.reasons(model.decision, self.outputs) > 0
        size = footprint(model, self.rows)
        return Side(
            path=path,
            scores=scores,
            unanswered=float(is_withheld.mean()),
            bytes=size.bytes,
            latency_ms=size.latency_ms,
        )

    def agreement(self, classes: Sequence[Label], unknown: Label | None) -> Agreement:
        """As `evaluate` judges it, but over the `classes` of both models and of the rows."""
        task = self.model.task
        forecast = self.model.forecast(self.rows, self.outputs, unknown)
        own = forecast.unknown.classes if forecast.unknown else self.model.manifest.classes
        rows, numbers = forecast.judged().chosen[:, :-1].nonzero()
        chosen = task.encode(
            rows, class_numbers(own, classes)[numbers], (len(self.rows), len(classes))
        )
        return task.agreement(self.rows.targets(classes), chosen, len(classes))


def diff(
    old: "PathLike | TextEstimator",
    new: "PathLike | TextEstimator",
    data: Texts | Source,
    labels: Labels = None,
    *,
    columns: Columns | None = None,
    out: PathLike | None = None,
    report: PathLike | None = None,
    overwrite: bool = False,
) -> Difference:
    """Sets a new model against an old one, on rows that neither was trained on.

    Args:
        old: A model folder, an ONNX export or a fitted estimator.
        new: The same.
        data: Texts, or a source with labels or without. With none, only the changes are told.
        labels: One for each text.
        columns: A source's columns, where they are not the models' own.
        out: Where to write the rows whose answer changed.
        report: Where to write a page.
        overwrite: Lets those replace a file that you made or have edited.

    Example:
        ```python
        assert not ct.diff("model", "next-model", "labelled.csv").worse
        ```
    """
    files = result_files(out, report, source_paths(data), overwrite)
    models = {}
    for role, given in {"old": old, "new": new}.items():
        if isinstance(given, str | os.PathLike):
            models[role] = os.fspath(given), TrainedModel.load(read_model_or_export(given))
        else:
            models[role] = f"the {role} model", given._model
    if labels is not None or not is_source(data):
        data = as_examples(models["new"][1].texts(data), labels)
    return diff_models(models["old"], models["new"], data, files, columns)


def diff_models(
    old: tuple[str, TrainedModel],
    new: tuple[str, TrainedModel],
    data: Examples | Source,
    files: ResultFiles,
    columns: Columns | None = None,
    dialect: Dialect | None = None,
) -> Difference:
    """Each model comes with what to call it."""
    names = old[0], new[0]
    models = old[1], new[1]
    if len({(model.task.has_classes, model.task.is_exclusive) for model in models}) > 1:
        raise InputError(
            f"{names[0]} is a {models[0].task.name} model, and {names[1]} a {models[1].task.name} "
            "one, so their answers cannot be compared. Score each with evaluate."
        )
    sets, seen = _new_rows(models, data, columns, dialect)
    first, second = (
        _Answers(m, rows, m.predict(rows)) for m, rows in zip(models, sets, strict=True)
    )
    classes = _class_changes(*(model.manifest.classes for model in models))
    lead = None
    gaps = np.zeros(len(first.rows))
    if first.rows.labels is not None:
        lead, lower, gaps = _judge(first, second)
        worse = [name for name, each in lower.items() if each.worse]
        classes = msgspec.structs.replace(classes, worse=worse, lower=lower)
    fields, changes = _changed_rows(first, second, gaps)
    moves = collections.Counter((as_text(row["old"]), as_text(row["new"])) for row in changes)
    result = Difference(
        worse=bool(lead and (lead.worse or classes.worse)),
        verdict=_verdict(lead, classes, len(changes), len(gaps)),
        source=first.rows.source,
        rows=len(gaps),
        changed=len(changes),
        rows_in_training=seen,
        old=first.side(names[0]),
        new=second.side(names[1]),
        lead=lead,
        classes=classes,
        moves=[
            (*move, count)
            for move, count in moves.most_common(10 if models[0].task.has_classes else 0)
        ],
    )
    if files.rows:
        save_table(Table.of("the changed rows", "rows", fields, changes), files.rows)
    if files.page:
        write_page("diff.html", files.page, {"diff": result, "rows": changes[:50]})
    return result


def _new_rows(
    models: Sequence[TrainedModel],
    data: Examples | Source,
    columns: Columns | None,
    dialect: Dialect | None,
) -> tuple[list[Examples], int]:
    """The same rows as each model reads them, and how many others either was trained on."""
    if isinstance(data, Examples):
        sets = [data, data]
    else:
        own = [model.manifest.columns for model in models]
        table = open_table(data, dialect, expected_names(columns, *own), "test")
        named = [name for each in (columns, *own) if each for name in parts(each.label)]
        usual = [*named, *PLAIN_LABELS, *table.roles.get("label", ())]
        is_labelled = any(table.values(found) for n in usual for found in match(table.fields, n))
        is_labelled |= bool(columns and columns.label)
        sets = [read_examples(table, columns, each, is_labelled, use="test") for each in own]
        lines = np.intersect1d(np.asarray(sets[0].lines), np.asarray(sets[1].lines))
        sets = [rows.take(np.flatnonzero(np.isin(np.asarray(rows.lines), lines))) for rows in sets]
    pairs = list(zip(models, sets, strict=True))
    seen = np.any([were_trained_on(rows, m.manifest.training_hashes) for m, rows in pairs], axis=0)
    if seen.all():
        raise InputError(
            f"One of the models was trained on every row of {sets[0].source}, which flatters it. "
            "Give rows that are new to both."
        )
    kept = [(model, rows.take(np.flatnonzero(~seen))) for model, rows in pairs]
    return [rows if rows.labels is None else m.scorable(rows) for m, rows in kept], int(seen.sum())


def _class_changes(old: Sequence[Label], new: Sequence[Label]) -> ClassChanges:
    def lacking(classes: Sequence[Label], others: Sequence[Label]) -> list[str]:
        numbers = class_numbers(list(classes), others)
        return [str(name) for name, n in zip(classes, numbers, strict=True) if n == UNSEEN]

    return ClassChanges(added=lacking(new, old), removed=lacking(old, new))


def _judge(old: _Answers, new: _Answers) -> tuple[Lead, dict[str, ClassLead], np.ndarray]:
    """Overall, for the classes that fell, and for each row how much better it has become."""
    task = new.model.task
    groups = new.rows.split_groups
    if not task.has_classes:
        before, after = (
            each.model.forecast(each.rows, each.outputs).judged() for each in (old, new)
        )
        lead = msgspec.structs.replace(overall_lead(before, after, groups), metric=task.titles[0])
        return lead, {}, after.right - before.right
    labels = (each.model.manifest.training.unknown_label for each in (new, old))
    unknown = next((label for label in labels if label is not None), None)
    classes = classes_with(unknown, new.model.manifest.classes)
    for label in dict.fromkeys([*old.model.manifest.classes, *old.rows.every_label()]):
        classes = classes_with(label, classes)
    before, after = (each.agreement(classes, unknown) for each in (old, new))
    gaps = after.right.astype(float) - before.right
    return overall_lead(before, after, groups), class_leads(before, after, groups, classes), gaps


def overall_lead(old: Agreement, new: Agreement, groups: np.ndarray) -> Lead:
    gaps = new.right.astype(float) - old.right
    interval = paired_interval([gaps], [groups])
    # With few rows that differ, the bootstrap alone is too sure.
    is_worse = interval[1] < 0 and _chance_of_loss(gaps, groups) < _ALPHA
    scores = float(old.right.mean()), float(new.right.mean())
    return Lead("accuracy", *scores, float(gaps.mean()), interval, is_worse)


def class_leads(
    old: Agreement, new: Agreement, groups: np.ndarray, classes: Sequence[Label]
) -> dict[str, ClassLead]:
    """A class's mistakes are the rows that it missed, and those that it was wrongly given."""
    gains = (abs(old.true - old.chosen) - abs(new.true - new.chosen)).tocsc()
    before, after = (score_agreement(each, classes)["per_class"] for each in (old, new))
    tested = np.flatnonzero(old.true.sum(axis=0)[:-1]).tolist()
    leads = {}
    for number in tested:
        name = str(classes[number])
        if after[name]["f1"] < before[name]["f1"]:
            own = gains[:, [number]]
            is_worse = _chance_of_loss(own.data, groups[own.indices]) < _ALPHA / len(tested)
            leads[name] = ClassLead(
                before[name]["rows"], before[name]["f1"], after[name]["f1"], is_worse
            )
    return dict(sorted(leads.items(), key=lambda item: item[1].new - item[1].old))


def _chance_of_loss(gaps: np.ndarray, groups: np.ndarray) -> float:
    """Of one so great, if each group's gap were as likely to have the other sign."""
    sums = np.bincount(np.unique(groups, return_inverse=True)[1], gaps)
    sums = sums[sums != 0]
    if len(np.unique(np.abs(sums))) <= 1:
        return float(scipy.stats.binom.cdf(np.sum(sums > 0), len(sums), 0.5))
    # One more step allows for the few values that a sum can take.
    return float(scipy.stats.norm.cdf((sums.sum() + np.abs(sums).min()) / np.linalg.norm(sums)))


def _changed_rows(old: _Answers, new: _Answers, gaps: np.ndarray) -> tuple[list[str], list[Row]]:
    """Their columns, and the rows with those that got worse first."""
    rows = new.rows
    columns: dict[str, Sequence[object]] = {"line": [rows.line(n) for n in range(len(rows))]}
    columns |= dict(zip(("text", "text_pair"), rows.text_columns, strict=False))
    if rows.labels is not None:
        columns["label"] = rows.task.cells(rows.labels)
        columns["change"] = np.select([gaps > 0, gaps < 0], ["better", "worse"], "same").tolist()
    columns |= old.columns("old") | new.columns("new")
    answers = zip(columns["old"], columns["new"], strict=True)
    differ = np.array([folded(as_text(a)) != folded(as_text(b)) for a, b in answers])
    if not new.model.task.has_classes:  # Nearly every number changes a little.
        numbers = (each.model.task.answer(each.model.decision, each.outputs) for each in (old, new))
        differ = ~new.model.task.are_same(next(numbers), next(numbers), 1)
    order = np.argsort(gaps, kind="stable")
    changed = [{name: cells[n] for name, cells in columns.items()} for n in order[differ[order]]]
    return list(columns), changed


def _verdict(lead: Lead | None, classes: ClassChanges, changed: int, rows: int) -> str:
    if lead is None:
        return f"The answer changes for {changed:,} of {rows:,} rows. With no labels, that is all."
    names = ", ".join(map(repr, classes.worse[:10]))
    if lead.worse:
        return "The new model is worse overall" + (f", and on {names}." if names else ".")
    if names:
        return f"The new model is worse on {names}."
    if lead.interval[0] > 0:
        return "The new model is better overall, and not clearly worse on any class."
    return "The new model is not clearly worse, overall or on any class."
