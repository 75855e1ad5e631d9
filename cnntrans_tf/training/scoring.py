"""Turning a fitted head's held-out predictions into a decision rule, scores and warnings."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np

from cnntrans_tf.errors import InputError
from cnntrans_tf.heads.inputs import predict
from cnntrans_tf.metrics import score_probabilities
from cnntrans_tf.metrics.abstention import assured_accuracies
from cnntrans_tf.metrics.scores import Scores, score_apart
from cnntrans_tf.records import Features
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.tasks.decision import Decision
from cnntrans_tf.training.closed_form.targets import lone_rows
from cnntrans_tf.training.result import FitResult, HeldOut


def predictions_for(
    head: keras.Model, rows: Features, method: str = "validation", seen: np.ndarray | None = None
) -> HeldOut:
    return HeldOut(rows, predict(head, rows), method, seen)


def held_out_score(held: HeldOut, decision: Decision, selected: bool = False) -> Scores:
    """`metrics.score_probabilities`, and what flatters it: picking or training on these rows."""

    def score(mask: np.ndarray) -> Scores:
        rows = held.rows.take(mask)
        assert rows.labels is not None
        return score_probabilities(
            rows.labels, held.probabilities[mask], rows.classes, decision, groups=rows.split_groups
        )

    seen = np.zeros(len(held.rows), bool) if held.seen is None else held.seen
    return {**score_apart(score, seen), "method": held.method, "used_for_selection": selected}


def decide(wanted: Decision, train: Features, held: HeldOut | None) -> Decision:
    """Tunes the rule for `wanted.metric`, unless it has class weights already."""
    if held is None or wanted.weights is not None:
        return wanted
    return train.task.tune(wanted, train.targets, held.probabilities, held.rows.targets)


def with_target(decision: Decision, held: HeldOut | None, target: float) -> Decision:
    """With the lowest floor on confidence that assures the `target` accuracy. There must be one."""
    held = held and held.unseen()
    if held is None or not len(held.rows):
        raise InputError(
            "--target-accuracy needs labelled rows that the model was not trained on. Give some "
            "with --validation."
        )
    rows = held.rows
    floors, assured = assured_accuracies(
        rows.targets, held.probabilities, decision, rows.split_groups
    )
    if assured.max() < target:
        best = np.floor(100 * assured.max()) / 100
        raise InputError(
            f"An accuracy of {target:.1%} cannot be reached with confidence on {len(rows):,} "
            f"held-out rows, so no model was saved. The best that can be had is --target-accuracy "
            f"{best:.2f}. For more, add labelled rows."
        )
    floor = float(floors[assured >= target][-1])
    if not floor:
        log.info(f"No threshold is needed: it reaches {target:.1%} while answering every row.")
    return dataclasses.replace(decision, min_confidence=floor)


def conclude(
    result: FitResult,
    sets: Mapping[str, Features],
    wanted: Decision,
    seen: Mapping[str, np.ndarray],
    target_accuracy: float | None = None,
) -> tuple[Decision, dict[str, Any], dict[str, HeldOut]]:
    """The decision rule, the `validation` and `test` scores, and the predictions behind them."""
    own = result.held_out
    if own and own.method != "validation" and lone_rows(sets["train"]).mean() > 0.5:
        log.warning(
            "Most rows are alone in their class, so the training rows cannot score the model. "
            "Give each class a second text that is no near copy, or give --test rows."
        )
        own = None
    if own is None and result.validation is not None:
        own = predictions_for(result.head, result.validation)
    # Rows that the recipe only watches must not set the rule.
    picking = own if result.selected or result.held_out else None
    decision = decide(wanted, sets["train"], picking)
    held = {"validation": own} if own else {}
    for name in ("validation", "test"):
        if name in sets:
            held[name] = predictions_for(result.head, sets[name], name, seen[name])
    selected = {"validation": result.selected or (picking is not None and "validation" not in sets)}
    if target_accuracy is not None:
        decision = with_target(decision, held.get("validation"), target_accuracy)
        selected["validation"] = True
    scores = {
        name: held_out_score(rows, decision, selected.get(name, False))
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
