"""Scoring predictions."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cnntrans_tf.data.labels import Label
from cnntrans_tf.metrics.calibration import calibration_error
from cnntrans_tf.metrics.intervals import accuracy_interval, f1_interval
from cnntrans_tf.tasks.agreement import Agreement
from cnntrans_tf.tasks.decision import Decision, find_task

Scores = dict[str, Any]


def score(truth: np.ndarray, predicted: np.ndarray, classes: Sequence[Label]) -> Scores:
    """Accuracy with its 95% Wilson interval, F1, and scores for each class.

    Both arrays hold places in `classes`. A truth of -1 is a label that the model does not have:
    those rows are errors, and together they count as one more class in macro-F1.

    For several labels, both are 0/1 matrices and a row is right if all its labels are. One more
    column in `truth` marks the rows with a label that the model does not have.
    """
    task = find_task(truth.ndim == 2)  # This signature has no other way to say.
    return score_agreement(task.agreement(truth, predicted, len(classes)), classes)


def score_agreement(
    agreement: Agreement, classes: Sequence[Label], groups: np.ndarray | None = None
) -> Scores:
    hits, true, chosen = (
        matrix.sum(axis=0, dtype=int).tolist()
        for matrix in (agreement.hits, agreement.true, agreement.chosen)
    )
    per_class = {
        str(name): {
            "precision": hits[number] / max(chosen[number], 1),
            "recall": hits[number] / max(true[number], 1),
            "f1": 2 * hits[number] / (true[number] + chosen[number]),
            "rows": true[number],
        }
        for number, name in enumerate(classes)
        if true[number] or chosen[number]
    }
    return {
        "accuracy": agreement.score("accuracy"),
        "macro_f1": agreement.score("macro-f1"),
        "micro_f1": agreement.score("micro-f1"),
        "rows": len(agreement.right),
        "accuracy_interval": accuracy_interval(agreement.right, groups),
        "macro_f1_interval": f1_interval(agreement, "macro-f1", groups),
        "micro_f1_interval": f1_interval(agreement, "micro-f1", groups),
        "unseen_label_rows": true[-1],
        "never_predicted": [str(c) for n, c in enumerate(classes) if true[n] and not chosen[n]],
        "per_class": per_class,
    }


def score_probabilities(
    truth: np.ndarray,
    probabilities: np.ndarray,
    classes: Sequence[Label],
    decision: Decision,
    top_k: int = 1,
    groups: np.ndarray | None = None,
) -> Scores:
    """`score` of the decision's labels, the calibration error, and what a floor or `top_k` adds."""
    task, chosen = decision.task, decision.choose(probabilities)
    agreement = task.agreement(truth, chosen, len(classes))
    result = score_agreement(agreement, classes, groups)
    result["calibration_error"] = calibration_error(*task.forecasts(probabilities, chosen, truth))
    if decision.min_confidence:
        sure = task.agreement(truth, decision.predictions(probabilities), len(classes))
        given = sure.chosen[:, :-1].sum(axis=1) > 0
        result["answered"] = {
            "min_confidence": decision.min_confidence,
            "share": float(given.mean()),
            "accuracy": float(sure.right[given].mean()) if given.any() else None,
        }
    if top_k > 1:
        hits = agreement.true[np.arange(len(truth))[:, None], decision.ranked(probabilities, top_k)]
        result.update(top_k=top_k, top_k_accuracy=float(np.mean(hits.sum(axis=1) > 0)))
    return result


def score_apart(score: Callable[[np.ndarray], Scores], seen: np.ndarray) -> Scores:
    """The `score` of all rows. If training has `seen` only some, `unseen` has that of the others.

    `score` takes a mask of rows.
    """
    unseen = score(~seen) if seen.any() and not seen.all() else None
    whole = score(np.ones(len(seen), bool))
    return {**whole, "rows_also_in_training": int(seen.sum()), "unseen": unseen}
