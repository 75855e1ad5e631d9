"""Scoring predictions."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.stats import binomtest
from sklearn.metrics import precision_recall_fscore_support

from cnntrans_tf.metrics.calibration import calibration_error
from cnntrans_tf.metrics.decision import Decision, value


def score(truth: np.ndarray, predicted: np.ndarray, classes: Sequence[Any]) -> dict[str, Any]:
    """Accuracy with its 95% Wilson interval, F1, and scores for each class.

    Both arrays hold places in `classes`. A truth of -1 is a label that the model does not have:
    those rows are errors, and together they count as one more class in macro-F1.

    For several labels, both are 0/1 matrices and a row is right if all its labels are. One more
    column in `truth` marks the rows with a label that the model does not have.
    """
    if truth.ndim == 2:
        predicted = np.pad(predicted, [(0, 0), (0, truth.shape[1] - predicted.shape[1])])
        truth, predicted = truth.astype(np.int8), predicted.astype(np.int8)
        present = np.flatnonzero((truth | predicted).any(axis=0))
        right, unseen = (truth == predicted).all(axis=1), truth[:, len(classes) :].any(axis=1)
    else:
        present, right, unseen = np.union1d(truth, predicted), truth == predicted, truth < 0
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")
        precision, recall, f1, rows = precision_recall_fscore_support(
            truth, predicted, labels=present, zero_division=0
        )
    interval = binomtest(int(right.sum()), len(truth)).proportion_ci(method="wilson")
    made = set(np.nonzero(predicted)[1].tolist() if truth.ndim == 2 else predicted.tolist())
    known = [
        (place, number)
        for place, number in enumerate(present.tolist())
        if 0 <= number < len(classes)
    ]
    return {
        "accuracy": float(right.mean()),
        "macro_f1": float(f1.mean()) if len(present) else 0.0,
        "micro_f1": value("micro-f1", truth, predicted > 0 if truth.ndim == 2 else predicted),
        "rows": len(truth),
        "accuracy_interval": [float(interval.low), float(interval.high)],
        "unseen_label_rows": int(unseen.sum()),
        "never_predicted": [str(classes[number]) for _, number in known if number not in made],
        "per_class": {
            str(classes[number]): {
                "precision": float(precision[place]),
                "recall": float(recall[place]),
                "f1": float(f1[place]),
                "rows": int(rows[place]),
            }
            for place, number in known
        },
    }


def score_probabilities(
    truth: np.ndarray,
    probabilities: np.ndarray,
    classes: Sequence[Any],
    decision: Decision,
    top_k: int = 1,
) -> dict[str, Any]:
    """`score` of the decision's labels, the calibration error, and what a floor or `top_k` adds."""
    chosen = decision.choose(probabilities)
    result = score(truth, chosen, classes)
    result["calibration_error"] = calibration_error(*confidences(truth, probabilities, chosen))
    if decision.min_confidence:
        answers = decision.answers(probabilities)
        given = answers.any(axis=1) if decision.multi_label else answers >= 0
        scores = score(truth[given], answers[given], classes) if given.any() else {}
        result["answered"] = {
            "min_confidence": decision.min_confidence,
            "share": float(given.mean()),
            "accuracy": scores.get("accuracy"),
        }
    if top_k > 1:
        first = decision.ranked(probabilities, top_k)
        hits = np.take_along_axis(truth, first, 1) if truth.ndim == 2 else first == truth[:, None]
        result.update(top_k=top_k, top_k_accuracy=float(hits.any(axis=1).mean()))
    return result


def confidences(
    truth: np.ndarray, probabilities: np.ndarray, chosen: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each choice's probability and whether it is right. For several labels, every class's."""
    if truth.ndim == 2:
        return probabilities.ravel(), truth[:, : probabilities.shape[1]].ravel() > 0
    return probabilities[np.arange(len(truth)), chosen], truth == chosen
