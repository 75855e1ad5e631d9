"""From a fitted head's held-out predictions to its calibration, decision rule and scores."""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

import keras
import numpy as np

from cnntrans_tf.errors import InputError, option
from cnntrans_tf.heads.fine_tuned import FineTuned
from cnntrans_tf.heads.inputs import predict
from cnntrans_tf.metrics.abstention import assured_accuracies
from cnntrans_tf.metrics.calibration import fit_temperature
from cnntrans_tf.metrics.scores import HeldOutScores, Scores, score_apart, score_forecast
from cnntrans_tf.records.features import Features
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.tasks.decision import Decision
from cnntrans_tf.training.candidate import Candidate, HeldOut


class Conclusion(NamedTuple):
    """`held_out` has the predictions behind the `scores`, by their use."""

    decision: Decision
    scores: HeldOutScores
    held_out: dict[str, HeldOut]


def predictions_for(
    head: keras.Model, rows: Features, method: str = "validation", seen: np.ndarray | None = None
) -> HeldOut:
    return HeldOut(rows, predict(head, rows), method, seen)


def calibrate(head: keras.Model, rows: Features) -> HeldOut:
    """Sets a head's temperature, and gives its predictions under that.

    Args:
        head: Its dense layer named `logits` is scaled. Without one, it is left as it is.
        rows: Labelled rows that it was not trained on.
    """
    held = predictions_for(head, rows)
    known = held.among(rows.known())
    fit = fit_temperature(rows.task, known.logits, known.rows.indicators(), known.rows.weights)
    if not scale_logits(head, fit.scale):
        return held
    return dataclasses.replace(held, probabilities=fit.probabilities(held.logits))


def scale_logits(head: keras.Model, scale: np.ndarray | float) -> bool:
    """Multiplies the dense layer named `logits`, and says whether there is one."""
    for layer in (head.head if isinstance(head, FineTuned) else head).layers:
        if layer.name == "logits" and isinstance(layer, keras.layers.Dense):
            layer.set_weights([scale * weight for weight in layer.get_weights()])
            return True
    return False


def held_out_score(held: HeldOut, decision: Decision, selected: bool = False) -> Scores:
    """The scores, with what flatters them: that these rows picked the model, or trained it."""

    def score(mask: np.ndarray) -> Scores:
        return score_forecast(held.take(mask).forecast(decision), held.rows.classes)

    result = score_apart(score, np.zeros(len(held.rows), bool) if held.seen is None else held.seen)
    result["method"] = held.method
    result["used_for_selection"] = selected
    return result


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
            f"{option('target_accuracy')} needs labelled rows that the model was not trained on. "
            f"Give some with {option('validation')}."
        )
    floors, assured = assured_accuracies(held.forecast(decision))
    if assured.max() < target:
        best = np.floor(100 * assured.max()) / 100
        raise InputError(
            f"An accuracy of {target:.1%} cannot be reached with confidence on {len(held.rows):,} "
            f"held-out rows, so no model was saved. The best that can be had is "
            f"{option('target_accuracy', float(best))}. For more, add labelled rows."
        )
    floor = float(floors[assured >= target][-1])
    if not floor:
        log.info(f"No threshold is needed: it reaches {target:.1%} while answering every row.")
    return dataclasses.replace(decision, min_confidence=floor)


def conclude(
    fitted: Candidate,
    sets: Mapping[str, Features],
    wanted: Decision,
    seen: Mapping[str, np.ndarray],
    target_accuracy: float | None = None,
) -> Conclusion:
    """`sets` are the rows by their use. A model from class names has none for `train`."""
    own = fitted.held_out
    if own and own.is_of_training_rows and sets["train"].lone_rows().mean() > 0.5:
        log.warning(
            "Most rows are alone in their class, so the training rows cannot score the model. "
            f"Give each class a second text that is no near copy, or give {option('test')} rows."
        )
        own = None
    decision = wanted
    is_selected = fitted.selected
    # Rows that the recipe only watches must not set the rule.
    if own and (fitted.selected or own.is_of_training_rows):
        decision = decide(wanted, sets["train"], own)
        is_selected = fitted.selected or "validation" not in sets
    held = {"validation": own} if own else {}
    for use in ("validation", "test"):
        if use in sets:
            held[use] = predictions_for(fitted.head, sets[use], use, seen[use])
    if target_accuracy is not None:
        decision = with_target(decision, held.get("validation"), target_accuracy)
        is_selected = True
    scores = HeldOutScores(validation=None, test=None)
    if "validation" in held:
        score = scores["validation"] = held_out_score(held["validation"], decision, is_selected)
        _report_weakness(score, held["validation"].rows)
    if "test" in held:
        scores["test"] = held_out_score(held["test"], decision)
    return Conclusion(decision, scores, held)


def _report_weakness(score: Scores, rows: Features) -> None:
    if never := score["never_predicted"]:
        names = ", ".join(map(repr, never[:20])) + (" and more" if len(never) > 20 else "")
        log.warning(
            f"On held-out rows, the model never predicts {len(never)} class(es): {names}. "
            "Add rows of them."
        )
    if rows.task.is_exclusive:
        share = np.bincount(rows.strata()).max() / len(rows)
        # Always naming the largest class has this macro-F1.
        trivial = 2 * share / (1 + share) / max(1, len(score["per_class"]))
        if score["accuracy"] <= share and score["macro_f1"] <= trivial + 0.05:
            log.warning("On held-out rows, the model is no better than naming the largest class.")
