"""A decision's answers under the classes' own names."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cnntrans_tf.errors import InputError
from cnntrans_tf.metrics.decision import Decision


def check_top_k(top_k: Any) -> None:
    if not isinstance(top_k, int | np.integer) or top_k < 1:
        raise InputError(f"top_k must be a whole number above 0, not {top_k!r}.")


def named_answers(probabilities: np.ndarray, classes: np.ndarray, decision: Decision) -> np.ndarray:
    """Each row's class, or None where the model abstains. For several labels, a list of them."""
    answers = decision.answers(probabilities)
    if decision.multi_label:
        return np.fromiter((classes[row].tolist() for row in answers), object, len(answers))
    if not decision.min_confidence:
        return classes[answers]
    return np.array([*classes.tolist(), None], object)[answers]


def answer_names(classes: Sequence[Any], decision: Decision, top_k: int = 1) -> list[str]:
    return list(answer_columns(np.zeros((0, len(classes))), classes, decision, top_k))


def answer_columns(
    probabilities: np.ndarray, classes: Sequence[Any], decision: Decision, top_k: int = 1
) -> dict[str, list[Any]]:
    """`prediction` and `confidence`, and for a `top_k` above 1, `top_1` and so on.

    Several labels are joined by commas, and their confidence is that in the least sure yes or no.
    """
    names, rows = np.array(classes, object), np.arange(len(probabilities))
    labels, chosen = (
        named_answers(probabilities, names, decision).tolist(),
        decision.choose(probabilities),
    )
    if decision.multi_label:
        labels = [",".join(map(str, row)) for row in labels]
        confidence = np.where(
            decision.answers(probabilities), probabilities, 1 - probabilities
        ).min(axis=1)
    else:
        confidence = probabilities[rows, chosen]
    columns = {"prediction": labels, "confidence": _rounded(confidence)}
    for rank, numbers in enumerate(decision.ranked(probabilities, top_k).T if top_k > 1 else [], 1):
        columns[f"top_{rank}"] = names[numbers].tolist()
        columns[f"top_{rank}_probability"] = _rounded(probabilities[rows, numbers])
    return columns


def _rounded(values: np.ndarray) -> list[float]:
    return values.astype(float).round(6).tolist()
