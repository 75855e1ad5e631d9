"""The report on a model, after training it or on new rows."""

import dataclasses

import numpy as np

from cnntrans_tf.backbone.feature_names import DEFAULT_FEATURES
from cnntrans_tf.catalogue.solved_heads import KERNEL
from cnntrans_tf.data import Examples
from cnntrans_tf.data.labels import Label
from cnntrans_tf.data.table import Table, as_text
from cnntrans_tf.data.writing import save_table
from cnntrans_tf.explanation import Explanation, explain
from cnntrans_tf.metrics import score_probabilities
from cnntrans_tf.metrics.abstention import coverage
from cnntrans_tf.metrics.calibration import reliability
from cnntrans_tf.metrics.scores import Scores
from cnntrans_tf.model.trained_model import TrainedModel
from cnntrans_tf.model.training_hashes import were_trained_on
from cnntrans_tf.model.training_run import TrainingRun
from cnntrans_tf.records import Features
from cnntrans_tf.records.prediction_pass import PredictionPass
from cnntrans_tf.reports import baselines, diagnosis, model_plots
from cnntrans_tf.reports.diagnosis import Predicted
from cnntrans_tf.reports.pages import write_page
from cnntrans_tf.reports.targets import ReportFiles
from cnntrans_tf.training import train_head

_LAYER_ROWS = 1500
_MISTAKES = 5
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

    def unseen(self) -> "_Evidence":
        """Without the scored rows that training has seen, and saying so."""
        if self.seen is None or not self.seen.any():
            return self
        if self.seen.all():
            caveat = "Training has seen all these rows, so the scores say nothing of new ones."
            return dataclasses.replace(self, method=caveat)
        rows, probabilities = self.scored
        scored = Predicted(rows.take(np.flatnonzero(~self.seen)), probabilities[~self.seen])
        note = f"That leaves out {self.seen.sum():,} rows that training has seen, or nearly."
        return dataclasses.replace(self, scored=scored, method=f"{self.method} {note}".strip())


def report_training(run: TrainingRun, files: ReportFiles) -> None:
    """It scores the test rows, or else the best that there are."""
    if "train" not in run.features:  # The model came from class names.
        rows = (run.held_out.get("test") or run.held_out["validation"]).rows
        report_evaluation(run.model, _examples(rows), 1, files)
        return
    train = run.features["train"]
    searched = run.result.held_out
    runtime = run.model.backbone.runtime
    if searched is None or searched.method == "validation":
        searched = train_head(KERNEL, None, train, runtime.seed).held_out
    assert searched is not None
    scored, others = run.held_out.get("test") or run.held_out.get("validation") or searched, None
    if scored.rows.origin is not train.origin:
        others = _examples(train)
    elif scored.method == "validation":
        others = _examples(train.take(~np.isin(train.rows, scored.rows.rows)))
    method = _METHODS[scored.method]
    if not run.held_out:
        method += " That model is the kernel head, since this one was trained on every row."
    elif scored.method != "test" and run.model.manifest.scores["validation"]["used_for_selection"]:
        method += " They also picked its settings, so the scores are a little optimistic."
    sample = train.take(np.random.default_rng(runtime.seed).permutation(len(train))[:_LAYER_ROWS])
    stacks = np.concatenate([sample.read(name) for name in DEFAULT_FEATURES], axis=2)
    if runtime.placement.is_chief:  # Not sooner, since workers extract the evidence together.
        both = [Predicted(_examples(held.rows), held.probabilities) for held in (scored, searched)]
        is_left_out = scored.method != "test"
        evidence = _Evidence(
            both[0], both[1], _examples(sample), stacks, others, method, is_left_out, scored.seen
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
        _write(files, model, _Evidence(predicted, predicted, sample, stacks, seen=seen).unseen())

    def predict(rows: Examples) -> np.ndarray:
        sample, stacks = np.random.default_rng(0).permutation(len(rows))[:_LAYER_ROWS], {}
        if not model.backbone.checkpoint.has_weights:  # A student has no layers to score.
            predicted = Predicted(rows, model.predict_proba(rows))
            write(predicted, rows, np.zeros((0, 0)))
            return predicted.probabilities

        def keep(numbers: np.ndarray, batch: dict[str, np.ndarray]) -> None:
            for place in np.flatnonzero(np.isin(numbers, sample)):
                stacks[numbers[place]] = np.hstack(
                    [batch[name][place] for name in DEFAULT_FEATURES]
                )

        with PredictionPass(model.backbone, len(rows)) as source:
            predicted = Predicted(rows, model.run(rows, source, DEFAULT_FEATURES, keep))
        kept = np.array([stacks[row] for row in sample])
        write(predicted, rows.take(sample), kept)
        return predicted.probabilities

    return model.evaluate(examples, top_k, predict, unknown_label)


def _write(files: ReportFiles, model: TrainedModel, evidence: _Evidence) -> None:
    """Writes the page, and beside it every row whose label the model disputes."""
    manifest, decision, others = model.manifest, model.decision, evidence.others
    classes, members, task = manifest.classes, manifest.training.get("members"), decision.task
    (rows, probabilities), sample = evidence.scored, evidence.sample
    truth, chosen = rows.targets(classes), decision.choose(probabilities)
    rivals = {
        "This model": chosen,
        "Largest class": baselines.majority(others or rows, len(rows), classes),
    }
    if others:
        rivals["TF-IDF"] = baselines.tf_idf(others, rows, classes)
    elif evidence.is_left_out:  # On new rows, it would learn from far fewer than the model did.
        rivals["TF-IDF"] = baselines.cross_validated_tf_idf(rows, classes)
    agreements = {name: task.agreement(truth, own, len(classes)) for name, own in rivals.items()}
    layers = (baselines.layer_alone(sample, x, classes) for x in evidence.stacks.swapaxes(0, 1))
    wanted = sample.targets(classes)
    found = diagnosis.suspects(evidence.searched, classes, decision)
    fields = ["line", "label", "prediction", "label_probability", "text"]
    fields += ["verdict"] if rows.pairs is None else ["text_pair", "verdict"]
    fields = list(dict.fromkeys([*fields, *(name for row in found for name in row)]))
    save_table(Table.of("the suspects", "csv", fields, found), files.suspects)
    groups = rows.split_groups
    result = {
        "head": f"{manifest.head} ({' + '.join(members)})" if members else manifest.head,
        "backbone": manifest.backbone["name"],
        "method": evidence.method,
        "source": rows.source,
        "multi_label": task.multi_label,
        "score": score_probabilities(truth, probabilities, classes, decision),
        "rivals": {
            name: diagnosis.intervals(own, task, groups) for name, own in agreements.items()
        },
        "cross_validated": not others,
        "confusion": diagnosis.confusion(agreements["This model"], classes),
        "reliability": reliability(*task.forecasts(probabilities, chosen, truth)).tolist(),
        "layers": [task.agreement(wanted, own, len(classes)).score(task.metric) for own in layers],
        "layer_rows": len(sample),
        "coverage": [] if task.multi_label else coverage(truth, probabilities, decision),
        # The saved model has been trained on left-out rows since, and would explain other answers.
        "mistakes": [] if evidence.is_left_out else _worst_mistakes(model, evidence.scored),
        "suspects": found,
        "searched": {"source": evidence.searched.rows.source, "rows": len(evidence.searched.rows)},
        "suspects_file": files.suspects.path.name,
    }
    write_page("model.html", files.page, result, model_plots)


def _worst_mistakes(model: TrainedModel, scored: Predicted) -> list[tuple[str, Explanation]]:
    """The wrong answers that the model was surest of, each with its row's own label."""
    (rows, probabilities), classes, task = scored, model.manifest.classes, model.decision.task
    chosen = model.decision.choose(probabilities)
    wrong = np.flatnonzero(~task.agreement(rows.targets(classes), chosen, len(classes)).right)
    order = np.argsort(-task.confidence(probabilities, chosen)[wrong], kind="stable")
    if not len(worst := rows.take(wrong[order[:_MISTAKES]])):
        return []
    labels = map(as_text, task.cells(worst.required_labels))
    return list(zip(labels, explain(model, worst), strict=True))


def _examples(rows: Features) -> Examples:
    assert rows.origin is not None
    return rows.origin.examples.take(rows.rows)
