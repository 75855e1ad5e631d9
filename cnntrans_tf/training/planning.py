"""From a catalogue entry to a fitted head, by whichever way the entry names."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import keras

from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.budget import Clock
from cnntrans_tf.catalogue import HeadEntry, find_head
from cnntrans_tf.errors import InputError
from cnntrans_tf.heads.inputs import input_names
from cnntrans_tf.placement import Placement
from cnntrans_tf.progress import log
from cnntrans_tf.recipe import Recipe
from cnntrans_tf.records import Features, FeatureSpec
from cnntrans_tf.training import auto
from cnntrans_tf.training.callbacks import Deadline
from cnntrans_tf.training.fitting import build_head, fit
from cnntrans_tf.training.kernel_fitting import KernelSettings, solve_kernel
from cnntrans_tf.training.ngram_fitting import solve_ngrams
from cnntrans_tf.training.result import FitResult


@dataclasses.dataclass(frozen=True)
class Allowance:
    """A budget in seconds, for training on `rows` rows of `length` tokens on average."""

    seconds: float | None = None
    rows: int = 1
    length: float = 1.0


@dataclasses.dataclass(frozen=True)
class Plan:
    """A checked head that is ready to be fitted, and the features that it `reads`.

    `run(train, validation=None, callbacks=None, progress=True)` gives the `FitResult`.
    """

    head: keras.Model
    reads: tuple[str, ...]
    run: Callable[..., FitResult]


def plan_training(
    entry: HeadEntry,
    recipe: Recipe,
    spec: FeatureSpec,
    backbone: Backbone | None = None,
    seed: int = 0,
    allowance: Allowance | None = None,
    placement: Placement | None = None,
) -> Plan:
    """A head that trains by gradient goes on the `placement`, by default the backbone's."""
    allowance = allowance or Allowance()
    if backbone:
        backbone.placement.start()
    if entry.fitting != "gradient":
        return _plan_solving(entry, recipe, spec, backbone, seed, allowance)
    head = build_head(entry, spec, recipe, seed, backbone, placement)

    def run(train: Features, validation: Features | None = None, **kwargs: Any) -> FitResult:
        deadline = Deadline(allowance.seconds or float("inf"))
        kwargs["callbacks"] = [*(kwargs.get("callbacks") or []), deadline]
        result = fit(head, train, validation, recipe=recipe, seed=seed, backup=True, **kwargs)
        if deadline.reached:
            log.warning("The budget ran out after %d steps, before the recipe's end.", result.steps)
        return result

    return Plan(head, input_names(head), run)


def train_head(
    entry: HeadEntry | str,
    recipe: Recipe | None,
    train: Features,
    seed: int = 0,
    placement: Placement | None = None,
    **kwargs: Any,
) -> FitResult:
    """Builds and fits any head in the catalogue. Without a recipe, it takes the head's default."""
    entry = find_head(entry) if isinstance(entry, str) else entry
    recipe = recipe or entry.recipe("default")
    plan = plan_training(entry, recipe, train.spec, train.backbone, seed, placement=placement)
    train.require(plan.reads)
    return plan.run(train, **kwargs)


def _plan_solving(
    entry: HeadEntry,
    recipe: Recipe,
    spec: FeatureSpec,
    backbone: Backbone | None,
    seed: int,
    allowance: Allowance,
) -> Plan:
    options = dict(recipe.head_options)
    own = [name for name in vars(KernelSettings()) if name in options and entry.fitting != "ngrams"]
    settings = KernelSettings(**{name: options.pop(name) for name in own})
    blank = build_head(entry, spec, Recipe(head_options=options))
    reads, tuning = input_names(blank), None
    if entry.fitting == "auto" and backbone:
        reads += ("ids",)
        if backbone.windows == 1 or recipe.fine_tune:
            tuning = auto.tuning_recipe(
                backbone, allowance.rows, allowance.length, allowance.seconds, recipe
            )
        elif allowance.seconds:
            log.warning("Windows cannot be fine-tuned, so the budget is not used.")
    elif recipe.fine_tune:
        raise InputError(
            f"The head {entry.name!r} has no gradient to fine-tune by. Use --head auto."
        )
    if tuning:
        tuned = build_head(find_head("tokens"), spec, tuning, seed, backbone)
        reads += input_names(tuned)
    elif ignored := [
        name
        for name, value in vars(recipe).items()
        if name != "head_options" and value != getattr(entry.default, name)
    ]:
        log.warning(
            "The head %r is solved in one go, and ignores %s.", entry.name, ", ".join(ignored)
        )

    def run(
        train: Features,
        validation: Features | None = None,
        callbacks: Sequence[keras.callbacks.Callback] | None = None,
        progress: bool = True,
    ) -> FitResult:
        clock = Clock(allowance.seconds or float("inf"))
        if entry.fitting == "ngrams":
            return solve_ngrams(train, seed)
        result = solve_kernel(blank, train, seed, settings)
        if "ids" in reads:
            result = dataclasses.replace(
                auto.blend_frozen(result, train, seed), seconds=clock.spent
            )
        if tuning:
            limit, options = (
                clock if allowance.seconds else None,
                {"callbacks": callbacks, "progress": progress},
            )
            result = auto.add_tuned(
                result, tuned, tuning, (train, validation), limit, seed=seed, **options
            )
        return result

    return Plan(blank, tuple(dict.fromkeys(reads)), run)
