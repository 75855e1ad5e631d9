"""The `auto` head: the blend of those heads that held-out rows say are worth having."""

import dataclasses
import math
import time
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.budget import Clock, format_duration
from cnntrans_tf.errors import DivergenceError
from cnntrans_tf.heads import Blend, FineTuned
from cnntrans_tf.heads.inputs import predict
from cnntrans_tf.heads.kernel import MOST_WIDTH
from cnntrans_tf.metrics.calibration import Calibration, as_scores, fit_calibration
from cnntrans_tf.progress import log
from cnntrans_tf.recipe import Recipe, tuning_rate
from cnntrans_tf.records import Features
from cnntrans_tf.training.callbacks import Deadline
from cnntrans_tf.training.cost import estimate_seconds, multiplications_per_second
from cnntrans_tf.training.fitting import fit
from cnntrans_tf.training.kernel_fitting import MOST_LANDMARKS
from cnntrans_tf.training.ngram_fitting import solve_ngrams
from cnntrans_tf.training.result import FitResult, HeldOut

TUNED_HEAD = {"conv_layers": 0, "pooling": "mean", "input_dropout": 0.1}
_HELD_SHARE, _MOST_HELD = 0.15, 1000
# The n-grams' work and memory grow with tokens times classes.
_MOST_NGRAM_WORK = 200_000_000
_MOST_NGRAM_CLASSES = 500
_SETUP_SECONDS = 15
_FEWEST_STEPS = 30
# By Akaike's rule, a weight must gain 1 in log loss to pay for itself. This asks for a little more.
_GAIN = 1.5


def tuning_recipe(
    backbone: Backbone, rows: int, length: float, budget: float | None, asked: Recipe
) -> Recipe | None:
    """How to fine-tune beside the frozen heads: as `asked`, or as deep as `budget` allows."""
    if not asked.fine_tune and budget is None:
        return None
    architecture = backbone.checkpoint.architecture
    held = round(min(_HELD_SHARE * rows, _MOST_HELD))
    layers = [count for count in (8, 6, 4, 3, 2, 1) if count < architecture.num_layers]
    fallback = None
    if budget is not None:  # Every worker must plan the same run, at the speed of the slowest.
        speed = min(backbone.placement.gather(multiplications_per_second()))
    choices: list[int | str] = [asked.fine_tune] if asked.fine_tune else ["all", *layers]
    for choice in choices:
        recipe = _recipe(choice, architecture.hidden_dim, asked)
        if budget is None:
            return recipe
        left = budget - _frozen_seconds(rows, backbone, speed) - _SETUP_SECONDS
        steps, batch_size = recipe.plan(rows - held)
        scoring, whole = (
            estimate_seconds(
                "tokens",
                recipe.updated({"steps": n}),
                architecture,
                (rows - held, held),
                length,
                speed,
            )
            for n in (1, steps + 1)
        )
        affordable = int(steps * (left - scoring) / (whole - scoring))
        shortened = recipe.updated({"steps": max(1, min(steps, affordable))})
        # Three passes with fewer layers do better than a glimpse with more.
        if affordable >= min(steps, max(_FEWEST_STEPS, 3 * (rows - held) // batch_size), 1000):
            return shortened
        if affordable >= _FEWEST_STEPS or asked.fine_tune:
            fallback = shortened
    if fallback is None:
        log.warning("A budget of %s leaves no time to fine-tune.", format_duration(budget or 0))
    return fallback


def _recipe(layers: int | str, hidden_dim: int, asked: Recipe) -> Recipe:
    # A narrower backbone bears a higher rate.
    rate = asked.backbone_learning_rate or tuning_rate(layers) * min(2, max(1, 768 / hidden_dim))
    return dataclasses.replace(
        asked, fine_tune=layers, backbone_learning_rate=rate, head_options=TUNED_HEAD
    )


def _frozen_seconds(rows: int, backbone: Backbone, speed: float) -> float:
    landmarks, width = min(rows, MOST_LANDMARKS), min(2 * math.prod(backbone.shape), MOST_WIDTH)
    work = rows * landmarks * (width + landmarks) + 30 * min(rows, 2000) ** 3
    return 2 + float(work) / speed


def blend_frozen(kernel: FitResult, train: Features, seed: int) -> FitResult:
    """The kernel, the n-grams or both."""
    members = {"kernel": kernel}
    classes = train.spec.num_classes
    if classes <= _MOST_NGRAM_CLASSES and train.lengths().sum() * classes <= _MOST_NGRAM_WORK:
        members["ngrams"] = solve_ngrams(train, seed)
    held = {name: member.held_out for name, member in members.items() if member.held_out}
    rows = held["kernel"].rows
    names, calibration, notes = _select({name: h.probabilities for name, h in held.items()}, rows)
    notes["kernel"] = kernel.notes
    if len(names) == 1:
        return dataclasses.replace(members[names[0]], notes=notes)
    head = _blend(train, [members[name].head for name in names], calibration)
    scores = [as_scores(held[name].probabilities, train.spec.multi_label) for name in names]
    held_out = HeldOut(rows, calibration.probabilities(scores), "leave-one-out")
    return dataclasses.replace(kernel, head=head, held_out=held_out, notes=notes)


def add_tuned(
    frozen: FitResult,
    tuned: FineTuned,
    recipe: Recipe,
    sets: tuple[Features, Features | None],
    clock: Clock | None,
    **kwargs: Any,
) -> FitResult:
    """Trains `tuned`, and keeps it if it helps `frozen` on rows that neither was trained on."""
    assert frozen.held_out is not None
    train, validation = sets
    if validation is None:
        pool = frozen.held_out.rows
        held = pool.split(min(_HELD_SHARE, _MOST_HELD / len(pool)), kwargs["seed"])[1]
        before = frozen.held_out.probabilities[np.isin(pool.rows, held.rows)]
        train = train.take(~np.isin(train.rows, held.rows))
    else:
        held = validation.known()
        before = predict(frozen.head, held)
    if not len(held):
        log.warning("There are too few rows to check fine-tuning on, so it is left out.")
        return frozen
    log.info("Fine-tuning %s layer(s).", recipe.fine_tune)
    if clock:
        # Blending and scoring take a few passes over the held-out rows.
        kwargs["callbacks"] = [
            *(kwargs.get("callbacks") or []),
            Deadline(clock.left - 0.06 * clock.budget),
        ]
    started = time.perf_counter()
    try:
        result = fit(tuned, train, held, recipe=recipe, backup=True, **kwargs)
    except DivergenceError as error:
        log.warning("Fine-tuning is left out. %s", error)
        return frozen
    candidates = {"frozen": before, "tuned": predict(tuned, held)}
    names, calibration, notes = _select(candidates, held)
    notes = {**frozen.notes, "tuning": {**notes, "layers": recipe.fine_tune, "rows": len(held)}}
    timing: dict[str, Any] = {"history": result.history, "steps": result.steps}
    timing["seconds"] = frozen.seconds + time.perf_counter() - started
    if "tuned" not in names:
        return dataclasses.replace(frozen, notes=notes, **timing)
    notes["members"] = [*frozen.notes["members"] * ("frozen" in names), "tuned"]
    head, scores = tuned, [as_scores(candidates[name], train.spec.multi_label) for name in names]
    if "frozen" in names:
        blend = _blend(train, [frozen.head, tuned.head], calibration)
        head = FineTuned(blend, tuned.top.architecture, tuned.top.count, tuned.top.features)
        head.top.set_weights(tuned.top.get_weights())
    probabilities = calibration.probabilities(scores) if len(names) > 1 else candidates["tuned"]
    changes: dict[str, Any] = {
        "held_out": HeldOut(held, probabilities, "validation"),
        "validation": held,
    }
    return dataclasses.replace(frozen, head=head, selected=True, notes=notes, **timing, **changes)


def _select(
    candidates: dict[str, np.ndarray], rows: Features
) -> tuple[list[str], Calibration, dict[str, Any]]:
    """Of the first, the second or both, the choice with the least log loss for its complexity."""
    several = rows.spec.multi_label
    scores = {name: as_scores(values, several) for name, values in candidates.items()}
    choices = [[name] for name in scores] + [list(scores)] * (len(scores) > 1)
    fits = [
        fit_calibration([scores[name] for name in names], rows.targets, bias=False)
        for names in choices
    ]
    price = _GAIN * (rows.spec.num_classes if several else 1)
    # The first is the default, so the second must also pay to replace it.
    best = int(np.argmin([fit.loss + price * (number > 0) for number, fit in enumerate(fits)]))
    losses = {
        "+".join(names): fit.loss / len(rows) for names, fit in zip(choices, fits, strict=True)
    }
    return choices[best], fits[best], {"members": choices[best], "log_loss": losses}


def _blend(train: Features, members: Sequence[keras.Model], calibration: Calibration) -> Blend:
    head = Blend(train.spec, members)
    head.get_layer("mix").set_weights([calibration.weights, calibration.bias])
    return head
