"""From a fitted head's held-out predictions to its calibration, decision rule and scores."""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

import keras
import numpy as np

from cnntrans_tf.data.labels import Label
from cnntrans_tf.errors import InputError, option
from cnntrans_tf.heads.fine_tuned import FineTuned
from cnntrans_tf.heads.inputs import predict
from cnntrans_tf.metrics.abstention import assured_accuracies
from cnntrans_tf.metrics.calibration import fit_temperature
from cnntrans_tf.metrics.scores import HeldOutScores, Scores, score_apart, score_forecast
from cnntrans_tf.records.features import Features
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.tasks.decision import Decision
from cnntrans_tf.tasks.task import Task
from cnntrans_tf.training.candidate import Candidate, HeldOut
from cnntrans_tf.training.record import Withholding
from cnntrans_tf.training.scope import DEFAULT_SHARE, MIN_ROWS, Scope, scope_of, with_novelty

# Of ordinary texts, that a limit on novelty may give up.
_SHARES = (0.0, 0.005, 0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.2)


class Conclusion(NamedTuple):
    """`held_out` has the predictions behind the `scores`, by their use."""

    decision: Decision
    scores: HeldOutScores
    held_out: dict[str, HeldOut]
    scope: Scope | None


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
    if not scale_logits(head, rows.task, fit.scale):
        return held
    return dataclasses.replace(held, probabilities=fit.probabilities(held.logits))


def scale_logits(head: keras.Model, task: Task, scale: np.ndarray | float) -> bool:
    """Multiplies the dense layer named `logits`, and says whether a classifier has one."""
    if not task.has_classes:
        return False
    for layer in (head.head if isinstance(head, FineTuned) else head).layers:
        if layer.name == "logits" and isinstance(layer, keras.layers.Dense):
            layer.set_weights([scale * weight for weight in layer.get_weights()])
            return True
    return False


def held_out_score(
    held: HeldOut, decision: Decision, selected: bool = False, unknown_label: Label | None = None
) -> Scores:
    """The scores, with what flatters them: that these rows picked the model, or trained it."""

    def score(mask: np.ndarray) -> Scores:
        return score_forecast(held.take(mask).forecast(decision, unknown_label), held.rows.classes)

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


def with_scope(
    decision: Decision, scope: Scope | None, held: HeldOut | None, asked: Withholding
) -> Decision:
    """With the limit on novelty that was asked for, or else one that off-topic rows call for."""
    share = asked.out_of_scope
    label = asked.unknown_label
    if share is None and label is not None:
        if scope and held and held.has_label(label).any():
            share = _best_share(decision, scope, held, label)
        elif decision.unknown is None:
            share = DEFAULT_SHARE
            log.warning(
                f"No training or validation row has the label {label!r}, so only "
                f"{option('out_of_scope', share)} tells off-topic texts."
            )
    if not share:
        return decision
    if scope is None:
        raise InputError(
            f"{option('out_of_scope')} needs {MIN_ROWS} labelled rows that can be held out. Add "
            f"rows, or give some with {option('validation')}."
        )
    return scope.applied_to(decision, share)


def _best_share(decision: Decision, scope: Scope, held: HeldOut, label: Label) -> float:
    """The one that gets the most rows right, as far as that is clear."""
    rules = (scope.applied_to(decision, share) for share in _SHARES)
    outcomes = [held.forecast(rule, label).judged() for rule in rules]
    best = int(np.argmax([outcome.score("accuracy") for outcome in outcomes]))
    return _SHARES[best] if outcomes[best].trust_over(outcomes[0], "accuracy") else 0.0


def conclude(
    fitted: Candidate,
    sets: Mapping[str, Features],
    wanted: Decision,
    seen: Mapping[str, np.ndarray],
    asked: Withholding,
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
    elif own and not own.rows.task.has_classes:  # An interval picks nothing.
        decision = decide(wanted, sets["train"], own)
    held = {
        use: predictions_for(fitted.head, sets[use], use, seen[use])
        for use in ("validation", "test")
        if use in sets
    }
    scope = None
    if "train" in sets and (own := own or held.get("validation")):
        scope, own = scope_of(sets["train"], own, decision, asked.unknown_label)
    if scope:
        held = {use: with_novelty(rows, scope) for use, rows in held.items()}
    if own:
        held.setdefault("validation", own)
    decision = with_scope(decision, scope, held.get("validation"), asked)
    is_selected |= bool(decision.out_of_scope) and asked.out_of_scope is None
    if asked.target_accuracy is not None:
        decision = with_target(decision, held.get("validation"), asked.target_accuracy)
        is_selected = True
    scores = HeldOutScores(validation=None, test=None)
    if "validation" in held:
        score = held_out_score(held["validation"], decision, is_selected, asked.unknown_label)
        scores["validation"] = score
        _report_weakness(score, held["validation"].rows)
    if "test" in held:
        scores["test"] = held_out_score(held["test"], decision, False, asked.unknown_label)
    return Conclusion(decision, scores, held, scope)


def _report_weakness(score: Scores, rows: Features) -> None:
    if score.get("r2", 1) <= 0:
        log.warning("On held-out rows, the model is no better than always giving the mean.")
    if never := score.get("never_predicted"):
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
