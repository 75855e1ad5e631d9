"""Gathering what the report needs from a training run."""

from collections.abc import Mapping

import numpy as np

from cnntrans_tf.data import Examples
from cnntrans_tf.records import Features
from cnntrans_tf.reports.diagnosis import LAYER_ROWS, Evidence, Predicted
from cnntrans_tf.training import FitResult, HeldOut, train_head


def training_evidence(
    result: FitResult, train: Features, held: Mapping[str, HeldOut], seed: int
) -> tuple[Evidence, HeldOut]:
    """The evidence, and the rows that it scores: the test rows, or else the best that there are."""
    searched = result.held_out
    if searched is None or searched.method == "validation":
        searched = train_head("kernel", None, train, seed).held_out
    assert searched is not None
    scored = held.get("test") or held.get("validation") or searched
    others: Features | None = train
    if scored.rows.origin is train.origin:
        others = (
            train.take(~np.isin(train.rows, scored.rows.rows))
            if scored.method == "validation"
            else None
        )
    sample = train.take(np.random.default_rng(seed).permutation(len(train))[:LAYER_ROWS])
    evidence = Evidence(
        Predicted(_examples(scored.rows), scored.probabilities),
        Predicted(_examples(searched.rows), searched.probabilities),
        _examples(others) if others else None,
        _examples(sample),
        np.concatenate([sample.read("cls"), sample.read("mean")], axis=2),
    )
    return evidence, scored


def _examples(rows: Features) -> Examples:
    assert rows.origin is not None
    return rows.origin.examples.take(rows.rows.tolist())
