"""Where a model goes wrong, as plain values."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from cnntrans_tf.data import Examples
from cnntrans_tf.data.labels import Label
from cnntrans_tf.data.table import Row, as_text
from cnntrans_tf.metrics.intervals import accuracy_interval, f1_interval
from cnntrans_tf.model.trained_model import TrainedModel
from cnntrans_tf.tasks.agreement import Agreement
from cnntrans_tf.tasks.decision import Outputs
from cnntrans_tf.tasks.task import UNSEEN, Task

_MATRIX_CLASSES = 24  # More would not fit the page.
_MIN_RECALL = 0.25


class Predicted(NamedTuple):
    """Labelled rows with probabilities from a model that was not trained on them."""

    rows: Examples
    outputs: Outputs


class Confusion(NamedTuple):
    """`counts` has a row for each label and a column for each prediction, among some `classes`.

    `commonest` lists the mistakes as label, prediction and count.
    """

    classes: list[str]
    counts: list[list[int]]
    totals: list[int]
    hidden: int
    commonest: list[tuple[str, str, int]]


def suspects(predicted: Predicted, model: TrainedModel) -> list[Row]:
    """The rows whose label the model disputes, the likely errors before the doubtful ones."""
    rows = predicted.rows
    probabilities = predicted.outputs.probabilities
    task = model.task
    classes = model.manifest.classes
    truth = rows.targets(classes)
    chosen = task.choose(model.decision, probabilities)
    agreement = task.agreement(truth, chosen, len(classes))
    belief = task.confidence(probabilities, truth)
    # The model cannot dispute a label that it does not have.
    disputed = (agreement.true != agreement.chosen)[:, :-1].sum(axis=1) > 0
    disputed &= np.reshape(truth, (len(rows), -1)).min(axis=1) != UNSEEN
    labels = task.cells(rows.required_labels)
    predictions = task.cells(task.decode(chosen, np.array(classes, object)))
    # Nor does its doubt mean anything in a class that it has not learnt.
    unlearnt = _unlearnt(agreement)
    is_judged = agreement.true[:, :-1] @ unlearnt == 0
    is_likely = disputed & is_judged & _is_confident(probabilities, agreement)
    verdicts = np.select([is_likely, is_judged], ["likely error", "doubtful"], "class not learnt")
    order = np.lexsort((belief, ~is_likely, ~is_judged))
    found = []
    for row in order[disputed[order]]:
        own = {
            "line": rows.line(row),
            "label": as_text(labels[row]),
            "prediction": as_text(predictions[row]),
            "label_probability": round(float(belief[row]), 6),
            **rows.named_texts(row),
            "verdict": str(verdicts[row]),
        }
        others = {} if rows.other_cells is None else rows.other_cells[row]
        found.append(own | {f"input_{k}" if k in own else k: v for k, v in others.items()})
    return found


def misses(predicted: Predicted, model: TrainedModel) -> list[Row]:
    """A regressor's rows that lie outside their interval, from the farthest."""
    rows = predicted.rows
    numbers = predicted.outputs.probabilities[:, 0]
    errors = np.abs(numbers - rows.required_labels.astype(float))
    order = np.argsort(-errors, kind="stable")[: np.sum(errors > (model.decision.radius or 0))]
    return [
        {
            "line": rows.line(row),
            "label": float(rows.required_labels[row]),
            "prediction": float(f"{numbers[row]:.4g}"),
            **rows.named_texts(row),
        }
        for row in order
    ]


def unlearnt_classes(predicted: Predicted, model: TrainedModel) -> list[str]:
    forecast = model.forecast(predicted.rows, predicted.outputs)
    return [str(model.manifest.classes[n]) for n in np.flatnonzero(_unlearnt(forecast.agreement()))]


def _unlearnt(agreement: Agreement) -> np.ndarray:
    """Marks the classes in which the model finds few of the rows, or none."""
    rows = agreement.true.sum(axis=0)[:-1]
    return (rows > 0) & (agreement.hits.sum(axis=0)[:-1] <= _MIN_RECALL * rows)


def _is_confident(probabilities: np.ndarray, agreement: Agreement) -> np.ndarray:
    """Whether the model is as sure of a wrong class as it usually is of that class's own rows.

    These are the class thresholds of confident learning (Northcutt and others, 2021).
    """
    true = agreement.true[:, :-1].toarray() > 0
    usual = np.where(true, probabilities, 0).sum(axis=0) / true.sum(axis=0).clip(1)
    return (~true & (probabilities >= usual.clip(0.5))).any(axis=1)


def intervals(agreement: Agreement, task: Task, groups: np.ndarray) -> dict[str, list[float]]:
    """Each metric's value and its 95% interval."""
    result = {
        "accuracy": [agreement.score("accuracy"), *accuracy_interval(agreement.right, groups)]
    }
    for metric in sorted({"macro-f1", task.metric} - {"accuracy"}):
        result[metric] = [agreement.score(metric), *f1_interval(agreement, metric, groups)]
    return result


def confusion(agreement: Agreement, classes: Sequence[Label]) -> Confusion:
    """Counts for the classes of the commonest mistakes, with confused ones next to each other."""
    wrong = agreement.mistakes()
    totals = agreement.true.sum(axis=0)[:-1]
    worst = np.unravel_index(np.argsort(-wrong, axis=None, kind="stable")[:10], wrong.shape)
    cells = np.argwhere(wrong)[np.argsort(-wrong[wrong > 0], kind="stable")]
    shown = np.sort(list(dict.fromkeys([*cells.flat, *range(len(classes))]))[:_MATRIX_CLASSES])
    if len(shown) > 12:
        shares = (wrong / np.maximum(totals, 1)[:, None])[np.ix_(shown, shown)]
        distances = squareform(1 / (0.01 + shares + shares.T), checks=False)
        tree = hierarchy.linkage(distances, "average", optimal_ordering=True)
        shown = shown[hierarchy.leaves_list(tree)]
    counts = wrong[np.ix_(shown, shown)] + np.diag(agreement.hits.sum(axis=0)[shown])
    return Confusion(
        classes=[str(classes[number]) for number in shown],
        counts=counts.astype(int).tolist(),
        totals=totals[shown].astype(int).tolist(),
        hidden=len(classes) - len(shown),
        commonest=[
            (str(classes[a]), str(classes[b]), int(wrong[a, b]))
            for a, b in zip(*worst, strict=True)
            if wrong[a, b]
        ],
    )
