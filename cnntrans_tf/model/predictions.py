"""A model's predictions as the columns of a table."""

from collections.abc import Sequence

import numpy as np

from cnntrans_tf.model.manifest import Manifest
from cnntrans_tf.tasks import find_task
from cnntrans_tf.tasks.task import UNSEEN


def prediction_columns(
    manifest: Manifest, probabilities: np.ndarray, top_k: int = 1
) -> dict[str, Sequence[object]]:
    """`prediction` and `confidence`, and for a `top_k` above 1, `top_1` and so on."""
    task = find_task(manifest.task)
    decision = manifest.decision
    names = np.array(manifest.classes, object)
    predicted = task.answer(decision, probabilities)
    # Where the one label is withheld, the confidence is still that label's.
    believed = np.where(predicted == UNSEEN, task.choose(decision, probabilities), predicted)
    columns: dict[str, Sequence[object]] = {
        "prediction": task.cells(task.decode(predicted, names)),
        "confidence": _rounded(task.confidence(probabilities, believed)),
    }
    for rank, numbers in enumerate(decision.ranked(probabilities, top_k).T if top_k > 1 else [], 1):
        columns[f"top_{rank}"] = names[numbers].tolist()
        columns[f"top_{rank}_probability"] = _rounded(
            probabilities[np.arange(len(numbers)), numbers]
        )
    return columns


def _rounded(values: np.ndarray) -> list[float]:
    return values.astype(float).round(6).tolist()
