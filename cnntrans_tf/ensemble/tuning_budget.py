"""How much fine-tuning `auto` fits into a budget."""

import dataclasses

from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.catalogue.entry import Workload
from cnntrans_tf.catalogue.solved_heads import KERNEL
from cnntrans_tf.catalogue.token_heads import TOKENS
from cnntrans_tf.recipe import Recipe, tuning_rate
from cnntrans_tf.runtime import devices
from cnntrans_tf.runtime.budget import format_duration
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.runtime.settings import Runtime
from cnntrans_tf.training.candidate import Allowance

HELD_SHARE = 0.15
MAX_HELD = 1000  # Of the rows, to check the tuned model on.
_TUNED_HEAD = {"conv_layers": 0, "pooling": "mean", "input_dropout": 0.1}
_SETUP_SECONDS = 17
_MIN_STEPS = 30


def tuning_recipe(
    backbone: Backbone, runtime: Runtime, allowance: Allowance, asked: Recipe
) -> Recipe | None:
    """How to fine-tune beside the frozen heads: as `asked`, or as deep as the budget allows."""
    sizes = backbone.checkpoint.architecture
    rows = allowance.rows
    if allowance.seconds is None:
        return _recipe(asked.fine_tune, sizes.hidden_dim, asked) if asked.fine_tune else None
    if backbone.windows > 1 and not asked.fine_tune:
        log.warning("Windows cannot be fine-tuned, so the budget is not used.")
        return None
    # Every worker must plan the same run, at the speed of the slowest.
    speed, solving_speed = (
        min(runtime.placement.gather(devices.multiplications_per_second(solved)))
        for solved in (False, True)
    )
    solving = KERNEL.cost(KERNEL.default, Workload(sizes, rows, 0, allowance.length))
    left = (allowance.seconds - _SETUP_SECONDS - solving / solving_speed) * speed
    held = round(min(HELD_SHARE * rows, MAX_HELD))
    work = Workload(sizes, rows - held, held, allowance.length)
    fallback = None
    depths: list[int | str] = ["all", *(n for n in (8, 6, 4, 3, 2, 1) if n < sizes.num_layers)]
    for layers in [asked.fine_tune] if asked.fine_tune else depths:
        recipe = _recipe(layers, sizes.hidden_dim, asked)
        steps, batch_size = recipe.plan(work.train_rows)
        scoring, whole = (TOKENS.cost(recipe.updated({"steps": n}), work) for n in (1, steps + 1))
        affordable = int(steps * (left - scoring) / (whole - scoring))
        shortened = recipe.updated({"steps": max(1, min(steps, affordable))})
        # Three passes with fewer layers do better than a glimpse with more.
        if affordable >= min(steps, max(_MIN_STEPS, 3 * work.train_rows // batch_size), 1000):
            return shortened
        if affordable >= _MIN_STEPS or asked.fine_tune:
            fallback = shortened
    if fallback is None:
        log.warning(
            "A budget of %s leaves no time to fine-tune.", format_duration(allowance.seconds)
        )
    return fallback


def _recipe(layers: int | str, hidden_dim: int, asked: Recipe) -> Recipe:
    rate = asked.backbone_learning_rate or tuning_rate(layers, hidden_dim)
    return dataclasses.replace(
        asked, fine_tune=layers, backbone_learning_rate=rate, head_options=_TUNED_HEAD
    )
