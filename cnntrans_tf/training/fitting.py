"""Building a head from the catalogue, and fitting it by a recipe."""

import contextlib
import dataclasses
import math
import random
import time
from collections.abc import Iterator, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from cnntrans_tf.catalogue import HeadEntry, entry_for
from cnntrans_tf.errors import InputError
from cnntrans_tf.heads import inputs
from cnntrans_tf.recipe import Recipe
from cnntrans_tf.records import Features, FeatureSpec
from cnntrans_tf.training.callbacks import StepCounter, WeightAverage
from cnntrans_tf.training.objectives import SmoothedCrossentropy, brier
from cnntrans_tf.training.optimizers import make_optimizer

# A run is cut into this many Keras epochs, whatever its length. Each ends with a validation.
CHECKS = 12
_MOST_STEPS_PER_CALL = 8


@dataclasses.dataclass(frozen=True)
class FitResult:
    """`validation` is the rows that were watched. `selected` says if they picked the weights."""

    head: keras.Model
    history: dict[str, list[float]]
    steps: int
    seconds: float
    rows: int
    validation: Features | None
    selected: bool


def build_head(entry: HeadEntry, spec: FeatureSpec, recipe: Recipe, seed: int = 0) -> keras.Model:
    try:
        with _seeded(seed):
            head = entry.builder(spec, **recipe.head_options)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"Cannot build the head {entry.name!r} with the options {dict(recipe.head_options)}: "
            f"{error}"
        ) from error
    inputs.check_head(head, spec)
    return head


def train_head(
    entry: HeadEntry, recipe: Recipe, train: Features, seed: int = 0, **kwargs: Any
) -> FitResult:
    """`build_head`, then `fit`."""
    return fit(
        build_head(entry, train.spec, recipe, seed), train, recipe=recipe, seed=seed, **kwargs
    )


def compile_head(head: keras.Model, recipe: Recipe, steps: int, steps_per_call: int = 1) -> None:
    """Compiles with the recipe's optimiser and loss, for a run of `steps`."""
    head.compile(
        optimizer=make_optimizer(recipe, steps),
        loss=SmoothedCrossentropy(recipe.label_smoothing),
        metrics=[keras.metrics.SparseCategoricalAccuracy("accuracy"), brier],
        steps_per_execution=steps_per_call,
    )


def fit(
    head: keras.Model,
    train: Features,
    validation: Features | None = None,
    *,
    recipe: Recipe | None = None,
    seed: int = 0,
    callbacks: Sequence[keras.callbacks.Callback] | None = None,
    progress: bool = True,
) -> FitResult:
    """Standardises, compiles and fits `head` in one `model.fit`.

    Without `validation`, the recipe's share of `train` is held out. The default recipe is that of
    the head's class in the catalogue.
    """
    started = time.perf_counter()
    recipe = recipe or _recipe_for(head)
    if validation is None and recipe.validation_fraction:
        train, validation = train.split(recipe.validation_fraction, seed)
    watched = _watched_rows(train, validation)
    steps, batch_size = recipe.plan(len(train))
    interval, steps_per_call = _intervals(steps, exact=bool(recipe.steps))
    if not recipe.steps:
        steps = math.ceil(steps / interval) * interval
    inputs.adapt(head, train)
    compile_head(head, recipe, steps, steps_per_call)

    counter = StepCounter(steps, steps_per_call, progress)
    own: list[keras.callbacks.Callback] = [counter]
    if recipe.averaging:
        own.append(WeightAverage(recipe.averaging * steps / steps_per_call))
    selected = watched is not None and recipe.patience is not None
    if selected:
        own.append(
            keras.callbacks.EarlyStopping(
                "val_brier", patience=recipe.patience, mode="min", restore_best_weights=True
            )
        )
    with _seeded(seed), counter.bar:
        history = head.fit(
            _dataset(head, train, batch_size=batch_size, shuffle=True, seed=seed, repeat=True),
            validation_data=None if watched is None else _dataset(head, watched, batch_size=128),
            epochs=math.ceil(steps / interval),
            steps_per_epoch=interval,
            callbacks=[*own, *(callbacks or [])],
            shuffle=False,
            verbose=0,
        )
    seconds = time.perf_counter() - started
    validation = None if watched is None else validation
    return FitResult(
        head, history.history, counter.steps, seconds, len(train), validation, selected
    )


def _recipe_for(head: keras.Model) -> Recipe:
    entry = entry_for(head)
    return entry.default if entry else Recipe()


def _watched_rows(train: Features, validation: Features | None) -> Features | None:
    """The validation rows that a loss can be computed on."""
    if not len(train) or train.targets.min() < 0:
        raise InputError("Training needs rows, each with a label among the spec's classes.")
    if validation is None:
        return None
    if validation.spec != train.spec:
        raise InputError(
            "The validation features have other classes or another shape than the training ones. "
            "Extract them with the same backbone, and with classes=train.classes."
        )
    watched = validation.take(validation.targets >= 0)
    return watched if len(watched) else None


def _intervals(steps: int, exact: bool) -> tuple[int, int]:
    """Steps between validations, and in each call. Keras can only stop between calls."""
    interval = math.ceil(steps / CHECKS)
    sizes = range(min(_MOST_STEPS_PER_CALL, max(1, interval // 4)), 0, -1)
    per_call = next(size for size in sizes if not exact or steps % size == 0)
    return math.ceil(interval / per_call) * per_call, per_call


def _dataset(head: keras.Model, features: Features, **kwargs: Any) -> tf.data.Dataset:
    arranged = tf.autograph.experimental.do_not_convert(lambda x, y: (inputs.arrange(head, x), y))
    return features.dataset(inputs.input_names(head), **kwargs).map(arranged)


@contextlib.contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Seeds Keras, which draws on Python's and NumPy's global generators, and puts those back."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    keras.utils.set_random_seed(int(seed))
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
