"""Fitting a head by a recipe."""

import contextlib
import functools
import math
import time
import warnings
import weakref
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from cnntrans_tf.catalogue import entry_for
from cnntrans_tf.catalogue.token_heads import TOKENS
from cnntrans_tf.errors import InputError
from cnntrans_tf.heads import FineTuned, inputs
from cnntrans_tf.recipe import VALIDATIONS, Recipe
from cnntrans_tf.records import Features
from cnntrans_tf.runtime.placement import Placement
from cnntrans_tf.storage.hashing import digest
from cnntrans_tf.tasks.decision import find_task
from cnntrans_tf.training.building import seeded
from cnntrans_tf.training.callbacks import StepCounter, WeightAverage
from cnntrans_tf.training.gradient.backup import Backup
from cnntrans_tf.training.gradient.calibrating import calibrate
from cnntrans_tf.training.gradient.objectives import (
    CalibratedBrier,
    SmoothedCrossentropy,
    brier,
    supervised_contrastive,
)
from cnntrans_tf.training.gradient.optimizers import (
    ReplicatedLossScale,
    make_optimizer,
    rewind,
    set_rates,
)
from cnntrans_tf.training.gradient.replicated import fit_replicated
from cnntrans_tf.training.gradient.run_state import Handover, RunState, StateFiles
from cnntrans_tf.training.result import FitResult
from cnntrans_tf.training.trainer import check_trainable

_MAX_STEPS_PER_CALL = 8
# What each optimiser's head was compiled for, apart from its rates.
_TRACED: weakref.WeakKeyDictionary[object, str] = weakref.WeakKeyDictionary()


def compile_head(
    head: keras.Model,
    recipe: Recipe,
    steps: int,
    steps_per_call: int = 1,
    multi_label: bool = False,
) -> None:
    """Compiles with the recipe's loss and its optimiser, built, for a run of `steps`."""
    if isinstance(head, FineTuned):
        term = functools.partial(supervised_contrastive, recipe.contrastive, multi_label)
        head.embedding_loss = term if recipe.contrastive else None
    with head.distribute_strategy.scope():
        # Metrics that are made now, and not in the first step, spare that step a second trace.
        metrics = [
            getattr(keras.metrics, find_task(multi_label).accuracy)(name="accuracy"),
            keras.metrics.MeanMetricWrapper(brier, "brier", multi_label=multi_label),
            CalibratedBrier(multi_label=multi_label),
        ]
        optimizer = make_optimizer(recipe, steps)
        if head.dtype_policy.name == "mixed_float16":
            optimizer = ReplicatedLossScale(optimizer, name="loss_scale_optimizer")
        head.compile(
            optimizer=optimizer,
            loss=SmoothedCrossentropy(recipe.label_smoothing, multi_label),
            weighted_metrics=metrics,
            steps_per_execution=steps_per_call,
            jit_compile=False,  # XLA would compile again for every length of batch.
        )
        # Keras loads a checkpoint's optimiser state only into an optimiser that is built.
        head.optimizer.build(head.trainable_variables)


def fit(
    head: keras.Model,
    train: Features,
    validation: Features | None = None,
    *,
    recipe: Recipe | None = None,
    seed: int = 0,
    callbacks: Sequence[keras.callbacks.Callback] | None = None,
    progress: bool = True,
    span: tuple[int, int] | None = None,
    backup: bool = False,
    states: StateFiles | None = None,
) -> FitResult:
    """Standardises, compiles and fits `head` under its own strategy, and calibrates it.

    Without `validation`, the recipe's share of `train` is held out. The default recipe is that of
    the head's class in the catalogue.

    `span` runs only the epochs from its first number up to its second, of the run's `VALIDATIONS`.
    After the first epoch, the head goes on from its weights and its optimiser's state. Epochs
    past `VALIDATIONS` stretch the run. Such a part is not calibrated. `states` carry its
    whole state on to the next, and a head that has run a part keeps its traced step for others.

    With `backup`, a long run is saved in the cache as it goes, and the same call resumes it.
    """
    started = time.perf_counter()
    if not head.trainable_weights:
        raise InputError(
            "This head has no weights to train. For one that is solved, use train_head."
        )
    recipe = recipe or _recipe_for(head)
    if validation is None and recipe.validation_fraction:
        train, validation = train.split(recipe.validation_fraction, seed)
    watched = _watched_rows(train, validation)
    steps, batch_size = recipe.plan(len(train))
    # A step on tokens is slow enough that several in one call would save nothing.
    quick = all(train.spec.feature(name).is_stack for name in inputs.input_names(head))
    replicated = head.distribute_strategy.num_replicas_in_sync > 1
    exact = bool(recipe.steps) and not span
    interval, steps_per_call = _intervals(steps, exact, quick and not replicated)
    first, last = span or (0, math.ceil(steps / interval))
    if span:
        steps = max(last, VALIDATIONS) * interval
    elif not recipe.steps:
        steps = last * interval
    if not first:
        inputs.adapt(head, train)
    settings = repr((recipe.without_rates(), steps, steps_per_call))
    is_traced = bool(span) and _TRACED.get(getattr(head, "optimizer", None) or head) == settings
    if is_traced:
        set_rates(head.optimizer, recipe)
        if not first:
            rewind(head.optimizer)
    else:
        state = head.optimizer.variables if first else None
        compile_head(head, recipe, steps, steps_per_call, train.spec.multi_label)
        _TRACED[head.optimizer] = settings
        if state:
            # Not `set_weights`, which fails on a parameter group that has no weights in this head.
            for variable, earlier in zip(head.optimizer.variables, state, strict=True):
                variable.assign(earlier.numpy())

    counter = StepCounter(min(steps, last * interval) - first * interval, steps_per_call, progress)
    # Each callback, with the attributes that hold its state.
    own: list[tuple[keras.callbacks.Callback, Sequence[str]]] = [(counter, ["steps"])]
    if recipe.averaging:
        average = WeightAverage(recipe.averaging * steps / steps_per_call)
        own.append((average, ["calls", "average", "live"]))
    selected = watched is not None and recipe.patience is not None
    if selected:
        score = "val_calibrated_brier" if recipe.fine_tune or span else "val_brier"
        stopping = keras.callbacks.EarlyStopping(
            score, patience=recipe.patience, mode="min", restore_best_weights=True
        )
        own.append((stopping, ["wait", "best", "best_epoch", "best_weights"]))
    callbacks, keeper = [*(callback for callback, _ in own), *(callbacks or [])], None
    if states:
        callbacks.append(Handover(RunState(head, own[1:]), states))
    if backup and train.origin and not span:
        run = RunState(head, own)
        shapes = [type(head).__name__, *(tuple(variable.shape) for variable in run.variables)]
        rows = [part.digest() for part in (train, watched) if part]
        path = train.origin.store.backup_path(digest([rows, vars(recipe), seed, shapes]))
        callbacks.append(keeper := Backup(path, run, Placement(head.distribute_strategy)))
        first = keeper.epoch
    if watched is not None and not quick:
        watched = watched.take(np.argsort(watched.lengths(), kind="stable"))
    order = {"shuffle": True, "seed": seed + first, "repeat": True}
    batches = functools.partial(_dataset, head, train, batch_size, order)
    checks = (
        functools.partial(_dataset, head, watched, 128 if quick else 32, {}) if watched else None
    )
    # Seeding empties TensorFlow's cache of optimised graphs, and each layer has its own seed.
    seeding = contextlib.nullcontext() if is_traced else seeded(seed + first)
    with seeding, counter.bar, warnings.catch_warnings():
        # Packing gathers every token, so there is no harm in making its gradient dense.
        warnings.filterwarnings("ignore", "Converting sparse IndexedSlices")
        if replicated:
            epochs = range(first, last)
            history = fit_replicated(
                head, batches, checks, epochs=epochs, steps_per_epoch=interval, callbacks=callbacks
            )
        else:
            history = head.fit(
                batches(),
                validation_data=checks() if checks else None,
                initial_epoch=first,
                epochs=last,
                steps_per_epoch=interval,
                callbacks=callbacks,
                shuffle=False,
                verbose=0,
            )
    if watched and selected and not span:
        calibrate(head, watched)
    seconds = time.perf_counter() - started
    validation = None if watched is None else validation
    history = (keeper or history).history
    kept = stopping.best_epoch + 1 if selected else first + len(history["loss"])
    notes = {"kept_epoch": kept} if span else {}
    facts = counter.steps, seconds, len(train), validation, selected
    return FitResult(head, history, *facts, notes=notes)


def _recipe_for(head: keras.Model) -> Recipe:
    entry = entry_for(head)
    if isinstance(head, FineTuned):
        layers = head.top.count if head.top.depth else "all"
        return (entry or TOKENS).recipe("default", {"fine_tune": layers})
    return entry.default if entry else Recipe()


def _watched_rows(train: Features, validation: Features | None) -> Features | None:
    """The validation rows that a loss can be computed on."""
    check_trainable(train)
    if validation is None:
        return None
    if validation.spec != train.spec:
        raise InputError(
            "The validation features have other classes or another shape than the training ones. "
            "Extract them with the same backbone, and with classes=train.classes."
        )
    watched = validation.known()
    return watched if len(watched) else None


def _intervals(steps: int, exact: bool, quick: bool) -> tuple[int, int]:
    """Steps between validations, and in each call. Keras can only stop between calls."""
    interval = math.ceil(steps / VALIDATIONS)
    sizes = range(min(_MAX_STEPS_PER_CALL if quick else 1, max(1, interval // 4)), 0, -1)
    per_call = next(size for size in sizes if not exact or steps % size == 0)
    return math.ceil(interval / per_call) * per_call, per_call


def _dataset(
    head: keras.Model,
    features: Features,
    batch_size: int,
    order: dict[str, Any],
    share: tuple[int, int] | None = None,
) -> tf.data.Dataset:
    batches = features.dataset(inputs.input_names(head), batch_size, **order, share=share)
    convert = tf.autograph.experimental.do_not_convert
    return batches.map(convert(lambda x, *rest: (inputs.arrange(head, x), *rest)))
