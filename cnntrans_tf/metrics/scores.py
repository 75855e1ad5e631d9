"""Scoring predictions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.stats import binomtest
from sklearn.metrics import precision_recall_fscore_support


def score(truth: np.ndarray, predicted: np.ndarray, classes: Sequence[Any]) -> dict[str, Any]:
    """Accuracy with its 95% Wilson interval, macro-F1, and scores for each class.

    Both arrays hold places in `classes`. A truth of -1 is a label that the model does not have:
    those rows are errors, and together they count as one more class in macro-F1.
    """
    present = np.union1d(truth, predicted)
    precision, recall, f1, rows = precision_recall_fscore_support(
        truth, predicted, labels=present, zero_division=0
    )
    correct = int(np.sum(truth == predicted))
    interval = binomtest(correct, len(truth)).proportion_ci(method="wilson")
    return {
        "accuracy": correct / len(truth),
        "macro_f1": float(f1.mean()),
        "rows": len(truth),
        "accuracy_interval": [float(interval.low), float(interval.high)],
        "unseen_label_rows": int(np.sum(truth < 0)),
        "per_class": {
            str(classes[number]): {
                "precision": float(precision[place]),
                "recall": float(recall[place]),
                "f1": float(f1[place]),
                "rows": int(rows[place]),
            }
            for place, number in enumerate(present)
            if number >= 0
        },
    }
