"""The labelled rows that are most like a text."""

import numpy as np

from cnntrans_tf.data import Examples
from cnntrans_tf.data.table import Row
from cnntrans_tf.model.trained_model import TrainedModel
from cnntrans_tf.records.prediction_pass import PredictionPass

_CHUNK_ROWS = 4096


def find_neighbours(
    model: TrainedModel, vectors: np.ndarray, examples: Examples, count: int
) -> list[list[Row]]:
    """For each of the unit `vectors`, the `count` nearest of the `examples`, by cosine."""
    best, places = np.zeros((len(vectors), 0)), np.zeros((len(vectors), 0), int)
    with PredictionPass(model.backbone, len(examples)) as source:
        for start in range(0, len(examples), _CHUNK_ROWS):
            rows = np.arange(start, min(start + _CHUNK_ROWS, len(examples)))
            cosines = vectors @ model.embed(examples.take(rows), source)[1].T
            best = np.hstack([best, cosines])
            places = np.hstack([places, np.broadcast_to(rows, cosines.shape)])
            order = np.argsort(-best, axis=1, kind="stable")[:, :count]
            best, places = np.take_along_axis(best, order, 1), np.take_along_axis(places, order, 1)
    labels = examples.task.cells(examples.required_labels)

    def describe(row: int, similarity: float) -> Row:
        return {
            **examples.named_texts(row),
            "label": labels[row],
            "line": examples.line(row),
            "similarity": round(float(similarity), 4),
        }

    return [list(map(describe, *each)) for each in zip(places, best, strict=True)]
