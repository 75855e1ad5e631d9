"""Turning a fitted head's held-out predictions into a decision rule, scores and warnings."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np

from cnntrans_tf.heads.inputs import predict
from cnntrans_tf.metrics import score_probabilities
from cnntrans_tf.metrics.abstention import floor_for
from cnntrans_tf.metrics.scores import Scores
from cnntrans_tf.records import Features
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.tasks.decision import Decision
from cnntrans_tf.training.closed_form.targets import lone_rows
from cnntrans_tf.training.result import FitResult, HeldOut


def predictions_for(head: keras.Model, rows: Features, method: str = "validation") -> HeldOut:
    return HeldOut(rows, predict(head, rows), method)


def held_out_score(
    held: HeldOut, decision: Decision, selected: bool = False, overlap: int = 0
) -> Scores:
    """`metrics.score_probabilities`, and what flatters it: picking or training on these rows."""
    rows = held.rows
    assert rows.labels is not None
    return {
        **score_probabilities(rows.labels, held.probabilities, rows.classes, decision),
        "method": held.method,
        "used_for_selection": selected,
        "rows_also_in_training": overlap,
    }


def decide(wanted: Decision, train: Features, held: HeldOut | None) -> Decision:
    """Tunes the rule for `wanted.metric`, unless it has class weights already."""
    if held is None or wanted.weights is not None:
        return wanted
    return train.task.tune(wanted, train.targets, held.probabilities, held.rows.targets)


def with_target(decision: Decision, held: HeldOut | None, target: float) -> Decision:
    """With the floor on confidence that reaches the `target` accuracy, if there is one."""
    floor = floor_for(target, held.rows.targets, held.probabilities, decision) if held else None
    if floor is None:
        log.warning(
            f"An accuracy of {target:.1%} cannot be reached with any margin on "
            f"{len(held.rows) if held else 0:,} held-out rows, so the model answers every row. "
            "Lower --target-accuracy, or add rows."
        )
        return decision
    return dataclasses.replace(decision, min_confidence=floor)


def conclude(
    result: FitResult,
    sets: Mapping[str, Features],
    wanted: Decision,
    overlap: Mapping[str, int],
    target_accuracy: float | None = None,
) -> tuple[Decision, dict[str, Any], dict[str, HeldOut]]:
    """The decision rule, the `validation` and `test` scores, and the predictions behind them."""
    own = result.held_out
    if own and own.method != "validation" and lone_rows(sets["train"]).mean() > 0.5:
        log.warning(
            "Most rows are alone in their class, so the training rows cannot score the model. "
            "Give each class a second text, or give --test rows."
        )
        own = None
    if own is None and result.validation is not None:
        own = predictions_for(result.head, result.validation)
    # Rows that the recipe only watches must not set the rule.
    picking = own if result.selected or result.held_out else None
    decision = decide(wanted, sets["train"], picking)
    held = {"validation": own} if own else {}
    for name in ("validation", "test"):
        if name in sets and not (name in held and held[name].rows is sets[name]):
            held[name] = predictions_for(result.head, sets[name], name)
    selected = {"validation": result.selected or (picking is not None and "validation" not in sets)}
    if target_accuracy is not None:
        decision = with_target(decision, held.get("validation"), target_accuracy)
        selected["validation"] = True
    scores = {
        name: held_out_score(rows, decision, selected.get(name, False), overlap.get(name, 0))
        for name, rows in held.items()
    }
    if "validation" in scores:
        _report_weakness(scores["validation"], held["validation"].rows)
    return decision, {"validation": None, "test": None, **scores}, held


def _report_weakness(score: Scores, rows: Features) -> None:
    if never := score["never_predicted"]:
        names = ", ".join(map(repr, never[:20])) + (" and more" if len(never) > 20 else "")
        log.warning(
            f"On held-out rows, the model never predicts {len(never)} class(es): {names}. "
            "Add rows of them."
        )
    if not rows.task.multi_label:
        share = np.bincount(rows.strata()).max() / len(rows)
        # Always naming the largest class has this macro-F1.
        trivial = 2 * share / (1 + share) / max(1, len(score["per_class"]))
        if score["accuracy"] <= share and score["macro_f1"] <= trivial + 0.05:
            log.warning("On held-out rows, the model is no better than naming the largest class.")
