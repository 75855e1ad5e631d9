"""Scoring a head on rows that it was not trained on."""

from typing import Any

import keras

from cnntrans_tf import metrics
from cnntrans_tf.heads.inputs import predict
from cnntrans_tf.records import Features


def held_out_score(
    head: keras.Model, rows: Features, selected: bool = False, overlap: int = 0
) -> dict[str, Any]:
    """`metrics.score`, and what flatters it: picking on these rows, or training on some of them."""
    return {
        **metrics.score(rows.targets, predict(head, rows).argmax(axis=1), rows.classes),
        "used_for_selection": selected,
        "rows_also_in_training": overlap,
    }
