"""The report on a model, after training it or on new rows."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import cnntrans_tf as ct
from cnntrans_tf.backbone.feature_names import DEFAULT_FEATURES
from cnntrans_tf.catalogue.solved_heads import KERNEL
from cnntrans_tf.data import Columns, Examples
from cnntrans_tf.data.labels import Label
from cnntrans_tf.data.table import Row, Table, as_text
from cnntrans_tf.explanation import Explanation, explain
from cnntrans_tf.metrics.abstention import coverage
from cnntrans_tf.metrics.calibration import reliability
from cnntrans_tf.metrics.numbers import score_errors
from cnntrans_tf.metrics.scores import Answered, Forecast, Scores, score_forecast
from cnntrans_tf.model.manifest import Manifest
from cnntrans_tf.model.trained_model import TrainedModel
from cnntrans_tf.model.training_hashes import were_trained_on
from cnntrans_tf.model.training_run import TrainingRun
from cnntrans_tf.reports import baselines, diagnosis
from cnntrans_tf.reports.diagnosis import Predicted
from cnntrans_tf.reports.pages import ReportFiles, write_page
from cnntrans_tf.reports.tables import save_table
from cnntrans_tf.tasks.decision import Outputs
from cnntrans_tf.tasks.task import Task

_LAYER_ROWS = 1500
_MISTAKES = 5
_MISSES = 20
_MISTAKE_WORDS = 3000  # The model is given about so many in all, to explain one.
_METHODS = {
    "test": "They took no part in training.",
    "validation": "They were held out of training.",
    "leave-one-out": "Each was predicted by a model fitted without it.",
    "cross-validation": "Each was predicted by a model fitted without its fold.",
}


@dataclasses.dataclass(frozen=True)
class _Evidence:
    """`scored` gives the scores, by the `method`, and `searched` the suspects.

    `others` are training rows that are not among the scored, for the baselines. `is_left_out` says
    that the scored rows had a part in training. `stacks` has `cls` and `mean` side by side, for the
    rows in `sample`. `seen` marks the scored rows that copy a training row all the same.
    """

    scored: Predicted
    searched: Predicted
    sample: Examples
    stacks: np.ndarray
    others: Examples | None = None
    method: str = ""
    is_left_out: bool = False
    seen: np.ndarray | None = None
    unknown_label: Label | None = None

    def unseen(self) -> "_Evidence":
        """Without the scored rows that training has seen, and saying so."""
        if self.seen is None or not self.seen.any():
            return self
        if self.seen.all():
            caveat = "Training has seen all these rows, so the scores say nothing of new ones."
            return dataclasses.replace(self, method=caveat)
        rows, outputs = self.scored
        scored = Predicted(rows.take(np.flatnonzero(~self.seen)), outputs.take(~self.seen))
        note = f"That leaves out {self.seen.sum():,} row(s) that training has seen, or nearly."
        return dataclasses.replace(self, scored=scored, method=f"{self.method} {note}".strip())


@dataclasses.dataclass(frozen=True)
class ModelReport:
    """All that the page shows.

    Attributes:
        columns: Those that the model reads and predicts.
        unlearnt: The classes whose labels it cannot judge, since it finds few of their rows.
        rivals: For the model and each baseline, every metric's value and interval.
        layers: The score of each of the backbone's layers alone, on so many `layer_rows`.
        suspects: The rows of `searched` whose label the model disputes.
    """

    columns: Columns
    column_gains: dict[str, float]
    classes: int
    unlearnt: list[str]
    head: str
    backbone: str | None
    task: Task
    method: str
    source: str
    score: Scores
    rivals: dict[str, dict[str, list[float]]]
    cross_validated: bool
    confusion: diagnosis.Confusion
    reliability: np.ndarray
    layers: list[float]
    layer_rows: int
    coverage: list[Answered]
    mistakes: list[tuple[str, Explanation]]
    suspects: list[Row]
    searched: Examples
    suspects_file: str


@dataclasses.dataclass(frozen=True)
class RegressionReport:
    """The same for a regressor. `rivals` have each one's scores, and `misses` are the worst."""

    manifest: Manifest
    task: Task
    method: str
    source: str
    score: Scores
    rivals: dict[str, Mapping[str, Any]]
    forecast: Forecast
    layers: list[float]
    layer_rows: int
    misses: list[Row]
    suspects_file: str


def report_training(run: TrainingRun, files: ReportFiles) -> None:
    """It scores the test rows, or else the best that there are."""
    if "train" not in run.features:  # The model came from class names.
        rows = (run.held_out.get("test") or run.held_out["validation"]).rows
        report_evaluation(run.model, rows.examples(), 1, files)
        return
    train = run.features["train"]
    searched = run.fitted.held_out
    runtime = run.model.runtime
    if searched is None or not searched.is_of_training_rows:
        searched = ct.training.train_head(KERNEL, None, train, runtime.seed).predictions
    scored = run.held_out.get("test") or run.held_out.get("validation") or searched
    others = None
    if scored.rows.origin is not train.origin:
        others = train.examples()
    elif scored.method == "validation":
        others = train.take(~np.isin(train.rows, scored.rows.rows)).examples()
    method = _METHODS[scored.method]
    validation = run.model.manifest.scores["validation"]
    if not run.held_out:
        method += " That model is the kernel head, since this one was trained on every row."
    elif scored.method != "test" and validation and validation["used_for_selection"]:
        method += " They also picked its settings, so the scores are a little optimistic."
    sample = train.take(np.random.default_rng(runtime.seed).permutation(len(train))[:_LAYER_ROWS])
    stacks = np.concatenate([sample.read(name) for name in DEFAULT_FEATURES], axis=2)
    if runtime.placement.is_chief:  # Not sooner, since workers extract the evidence together.
        both = [Predicted(held.rows.examples(), held.outputs) for held in (scored, searched)]
        is_left_out = scored.method != "test"
        evidence = _Evidence(
            both[0], both[1], sample.examples(), stacks, others, method, is_left_out, scored.seen
        )
        _write(files, run.model, evidence.unseen())


def report_evaluation(
    model: TrainedModel,
    examples: Examples,
    top_k: int,
    files: ReportFiles,
    unknown_label: Label | None = None,
) -> Scores:
    """`model.evaluate`, and from the same pass of the backbone, the report."""

    def write(predicted: Predicted, sample: Examples, stacks: np.ndarray) -> None:
        seen = were_trained_on(predicted.rows, model.manifest.training_hashes)
        evidence = _Evidence(
            predicted, predicted, sample, stacks, seen=seen, unknown_label=unknown_label
        )
        _write(files, model, evidence.unseen())

    def predict(rows: Examples) -> Outputs:
        sample = np.random.default_rng(0).permutation(len(rows))[:_LAYER_ROWS]
        stacks = {}
        if model.backbone is None:  # There are no layers to score.
            predicted = Predicted(rows, model.predict(rows))
            write(predicted, rows, np.zeros((0, 0)))
            return predicted.outputs

        def keep(numbers: np.ndarray, batch: dict[str, np.ndarray]) -> None:
            for place in np.flatnonzero(np.isin(numbers, sample)):
                stacks[numbers[place]] = np.hstack(
                    [batch[name][place] for name in DEFAULT_FEATURES]
                )

        with model.prediction_pass(len(rows)) as source:
            predicted = Predicted(rows, model.run(rows, source, DEFAULT_FEATURES, keep))
        kept = np.array([stacks[row] for row in sample])
        write(predicted, rows.take(sample), kept)
        return predicted.outputs

    return model.evaluate(examples, top_k, predict, unknown_label)


def _write(files: ReportFiles, model: TrainedModel, evidence: _Evidence) -> None:
    """Writes the page, and beside it every row whose label the model disputes."""
    manifest = model.manifest
    task = model.task
    classes = manifest.classes
    members = manifest.training.members
    rows, outputs = evidence.scored
    forecast = model.forecast(rows, outputs, evidence.unknown_label)
    if not task.has_classes:
        write_page("regression.html", files.page, _of_regressor(files, model, evidence, forecast))
        return
    suspects = diagnosis.suspects(evidence.searched, model)
    fields = ["line", "label", "prediction", "label_probability", "text"]
    fields += ["verdict"] if rows.pairs is None else ["text_pair", "verdict"]
    fields = list(dict.fromkeys([*fields, *(name for row in suspects for name in row)]))
    save_table(Table.of("the suspects", "csv", fields, suspects), files.suspects)
    rivals = {name: forecast.agreement(x) for name, x in _baselines(evidence, classes).items()}
    report = ModelReport(
        columns=manifest.columns,
        column_gains=manifest.training.columns or {},
        classes=len(classes),
        unlearnt=diagnosis.unlearnt_classes(evidence.searched, model),
        head=f"{manifest.head} ({' + '.join(members)})" if members else manifest.head,
        backbone=manifest.backbone["name"] if manifest.backbone else None,
        task=task,
        method=evidence.method,
        source=rows.source,
        score=score_forecast(forecast, classes),
        rivals={
            name: diagnosis.intervals(agreement, task, rows.split_groups)
            for name, agreement in {"This model": forecast.judged(), **rivals}.items()
        },
        cross_validated=not evidence.others,
        confusion=diagnosis.confusion(forecast.agreement(), classes),
        reliability=reliability(*forecast.outcomes()),
        layers=_layer_scores(evidence, classes),
        layer_rows=len(evidence.sample),
        coverage=coverage(forecast) if task.is_exclusive else [],
        # The saved model has been trained on left-out rows since, and would explain other answers.
        mistakes=[] if evidence.is_left_out else _worst_mistakes(model, rows, forecast),
        suspects=suspects,
        searched=evidence.searched.rows,
        suspects_file=files.suspects.path.name,
    )
    write_page("model.html", files.page, report)


def _of_regressor(
    files: ReportFiles, model: TrainedModel, evidence: _Evidence, forecast: Forecast
) -> RegressionReport:
    """It also writes the rows that are outside their interval."""
    classes = model.manifest.classes
    rows = evidence.scored.rows
    outside = diagnosis.misses(evidence.searched, model)
    fields = list(dict.fromkeys(["line", "label", "prediction", *(n for r in outside for n in r)]))
    save_table(Table.of("the suspects", "csv", fields, outside), files.suspects)
    score = score_forecast(forecast, classes)
    rivals: dict[str, Mapping[str, Any]] = {"This model": score}
    for name, chosen in _baselines(evidence, classes).items():
        rivals[name] = score_errors(forecast.agreement(chosen), rows.split_groups)
    return RegressionReport(
        manifest=model.manifest,
        task=model.task,
        method=evidence.method,
        source=rows.source,
        score=score,
        rivals=rivals,
        forecast=forecast,
        layers=_layer_scores(evidence, classes),
        layer_rows=len(evidence.sample),
        misses=diagnosis.misses(evidence.scored, model)[:_MISSES],
        suspects_file=files.suspects.path.name,
    )


def _baselines(evidence: _Evidence, classes: Sequence[Label]) -> dict[str, np.ndarray]:
    """Each one's labels for the scored rows."""
    rows = evidence.scored.rows
    others = evidence.others
    trivial = "Largest class" if rows.task.has_classes else "The mean"
    found = {trivial: baselines.majority(others or rows, len(rows), classes)}
    if others:
        found["TF-IDF"] = baselines.tf_idf(others, rows, classes)
    elif evidence.is_left_out:  # On new rows, it would learn from far fewer than the model did.
        found["TF-IDF"] = baselines.cross_validated_tf_idf(rows, classes)
    return found


def _layer_scores(evidence: _Evidence, classes: Sequence[Label]) -> list[float]:
    sample = evidence.sample
    task = evidence.sample.task
    truth = sample.targets(classes)
    layers = (baselines.layer_alone(sample, x, classes) for x in evidence.stacks.swapaxes(0, 1))
    return [task.agreement(truth, chosen, len(classes)).score(task.metric) for chosen in layers]


def _worst_mistakes(
    model: TrainedModel, rows: Examples, forecast: Forecast
) -> list[tuple[str, Explanation]]:
    """The wrong answers that the model was surest of, each with its row's own label."""
    task = model.task
    wrong = np.flatnonzero(~forecast.judged().right)
    order = np.argsort(
        -task.confidence(forecast.probabilities, forecast.chosen)[wrong], kind="stable"
    )
    worst = rows.take(wrong[order[:_MISTAKES]])
    if not len(worst):
        return []
    labels = map(as_text, task.cells(worst.required_labels))
    return list(zip(labels, explain(model, worst, effort=_MISTAKE_WORDS), strict=True))
