"""Fitting a head by a recipe."""

import contextlib
import dataclasses
import functools
import math
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import keras
import numpy as np
import tensorflow as tf
from keras import KerasTensor

from cnntrans_tf.catalogue.registry import entry_for
from cnntrans_tf.catalogue.token_heads import TOKENS
from cnntrans_tf.errors import InputError
from cnntrans_tf.heads import inputs
from cnntrans_tf.heads.fine_tuned import FineTuned
from cnntrans_tf.recipe import VALIDATIONS, Recipe
from cnntrans_tf.records.features import Features, FeatureSpec
from cnntrans_tf.runtime.budget import Clock
from cnntrans_tf.training.callbacks import StepCounter, WeightAverage
from cnntrans_tf.training.candidate import Candidate
from cnntrans_tf.training.gradient.objectives import (
    CalibratedBrier,
    SmoothedCrossentropy,
    brier,
    supervised_contrastive,
)
from cnntrans_tf.training.gradient.optimizers import ReplicatedLossScale, make_optimizer
from cnntrans_tf.training.gradient.replicated import Shares, fit_anywhere
from cnntrans_tf.training.scoring import calibrate, predictions_for
from cnntrans_tf.training.trainer import check_trainable, seeded

_MAX_STEPS_PER_CALL = 8


def fit(
    head: keras.Model,
    train: Features,
    validation: Features | None = None,
    *,
    recipe: Recipe | None = None,
    seed: int = 0,
    callbacks: Sequence[keras.callbacks.Callback] | None = None,
    progress: bool = True,
) -> Candidate:
    """Standardises, compiles and fits a head under its own strategy, and calibrates it.

    Args:
        head: Any Keras model from features to probabilities.
        train: The rows, from `extract`.
        validation: Rows for early stopping and calibration. By default, the recipe's share of
            `train`.
        recipe: By default, that of the head's class in the catalogue.
        seed: Seeds the split, the order of rows and the dropout.
        callbacks: Keras's.
        progress: Whether to show a bar.

    Returns:
        The `head`, with its `held_out` predictions and its `history`.

    Example:
        ```python
        fitted = ct.training.fit(ct.heads.CNNTransEnc(train.spec), train)
        fitted.history["val_accuracy"]
        ```
    """
    run = GradientRun.prepare(head, train, validation, recipe or _recipe_for(head), seed)
    run.start()
    return run.finish(run.train(callbacks or (), progress=progress))


class StepPlan(NamedTuple):
    """A run's `steps`, with an `interval` between validations, and so many `per_call`.

    Keras takes each interval for an epoch, and can only stop between calls.
    """

    steps: int
    batch_size: int
    interval: int
    per_call: int

    @property
    def epochs(self) -> int:
        return math.ceil(self.steps / self.interval)


@dataclasses.dataclass(frozen=True)
class GradientRun:
    """One head's training, whole or in parts. Early stopping watches the score in `monitor`."""

    head: keras.Model
    rows: Features
    validation: Features | None
    recipe: Recipe
    plan: StepPlan
    seed: int
    monitor: str
    clock: Clock = dataclasses.field(default_factory=Clock)

    @classmethod
    def prepare(
        cls,
        head: keras.Model,
        train: Features,
        validation: Features | None,
        recipe: Recipe,
        seed: int,
        exact_steps: bool = True,
    ) -> Self:
        """Holds rows out and plans the steps. A recipe's `steps` are kept to if `exact_steps`."""
        if not head.trainable_weights:
            raise InputError(
                "This head has no weights to train. For one that is solved, use train_head."
            )
        if validation is None and recipe.validation_fraction:
            train, validation = train.split(recipe.validation_fraction, seed)
        check_trainable(train)
        if validation is not None and validation.spec != train.spec:
            raise InputError(
                "The validation features have other classes or another shape than the training "
                "ones. Extract them with the same backbone, and with classes=train.classes."
            )
        if validation is not None and not len(validation.known()):
            validation = None
        plan = _plan_steps(head, train, recipe, exact_steps and bool(recipe.steps))
        monitor = "val_calibrated_brier" if recipe.fine_tune else "val_brier"
        return cls(head, train, validation, recipe, plan, seed, monitor)

    @functools.cached_property
    def stopping(self) -> keras.callbacks.EarlyStopping | None:
        if self.validation is None or self.recipe.patience is None:
            return None
        return keras.callbacks.EarlyStopping(
            self.monitor, patience=self.recipe.patience, mode="min", restore_best_weights=True
        )

    @functools.cached_property
    def averaging(self) -> WeightAverage | None:
        calls = self.recipe.averaging * self.plan.steps / self.plan.per_call
        return WeightAverage(calls) if calls else None

    @functools.cached_property
    def counter(self) -> StepCounter:
        return StepCounter(self.plan.steps, self.plan.interval, self.plan.per_call)

    def start(self) -> None:
        inputs.adapt(self.head, self.rows)
        self.compile()

    def compile(self) -> None:
        compile_head(self.head, self.recipe, self.plan.steps, self.rows.spec, self.plan.per_call)

    def train(
        self,
        callbacks: Sequence[keras.callbacks.Callback],
        epochs: range | None = None,
        progress: bool = True,
        reseed: bool = True,
    ) -> dict[str, list[float]]:
        """Runs all the epochs, or some, and gives their history."""
        epochs = range(self.plan.epochs) if epochs is None else epochs
        seed = self.seed + epochs.start
        own = [self.counter, self.averaging, self.stopping]
        batches = functools.partial(
            self._dataset, self.rows, self.plan.batch_size, shuffle=True, seed=seed, repeat=True
        )
        with (
            seeded(seed) if reseed else contextlib.nullcontext(),
            self.counter.showing(progress),
            warnings.catch_warnings(),
        ):
            # Packing gathers every token, so there is no harm in making its gradient dense.
            warnings.filterwarnings("ignore", "Converting sparse IndexedSlices")
            every = [*filter(None, own), *callbacks]
            return fit_anywhere(
                self.head, batches, self._checks(), epochs, self.plan.interval, every
            )

    def finish(self, history: dict[str, list[float]]) -> Candidate:
        """Rows that the recipe only watches do not calibrate the head."""
        held_out = None
        if self.validation is not None:
            score = calibrate if self.stopping else predictions_for
            held_out = score(self.head, self.validation)
        entry = entry_for(self.head)
        return Candidate(
            entry.name if entry else self.head.name,
            self.head,
            held_out,
            rows=len(self.rows),
            steps=self.counter.steps,
            seconds=self.clock.spent,
            selected=self.stopping is not None,
            history=history,
        )

    def _checks(self) -> Shares | None:
        if self.validation is None:
            return None
        rows = self.validation.known()
        if _reads_stacks(self.head, rows):
            return functools.partial(self._dataset, rows, 128)
        by_length = rows.take(np.argsort(rows.lengths(), kind="stable"))
        return functools.partial(self._dataset, by_length, 32)

    def _dataset(
        self, rows: Features, batch_size: int, share: tuple[int, int] | None, **order: Any
    ) -> tf.data.Dataset:
        head = self.head
        batches = rows.dataset(inputs.input_names(head), batch_size, **order, share=share)
        convert = tf.autograph.experimental.do_not_convert
        return batches.map(convert(lambda x, *rest: (inputs.arrange(head, x), *rest)))


def compile_head(
    head: keras.Model, recipe: Recipe, steps: int, spec: FeatureSpec, steps_per_call: int = 1
) -> None:
    """Compiles with the recipe's loss and its optimiser, built, for a run of `steps`."""
    task = spec.task

    def contrastive(targets: KerasTensor, embeddings: KerasTensor) -> KerasTensor:
        labels = task.dense(targets, spec.num_classes, keras.ops)
        return supervised_contrastive(recipe.contrastive, labels, embeddings)

    if isinstance(head, FineTuned):
        head.embedding_loss = contrastive if recipe.contrastive and task.has_classes else None
    with head.distribute_strategy.scope():
        # Metrics that are made now, and not in the first step, spare that step a second trace.
        metrics = [
            getattr(keras.metrics, task.accuracy)(name="accuracy" if task.has_classes else "mae"),
            keras.metrics.MeanMetricWrapper(brier, "brier", task=task.name),
            CalibratedBrier(task=task.name),
        ]
        optimizer = make_optimizer(recipe, steps)
        if head.dtype_policy.name == "mixed_float16":
            optimizer = ReplicatedLossScale(optimizer, name="loss_scale_optimizer")
        head.compile(
            optimizer=optimizer,
            loss=SmoothedCrossentropy(recipe.label_smoothing, task.name),
            weighted_metrics=metrics,
            steps_per_execution=steps_per_call,
            jit_compile=False,  # XLA would compile again for every length of batch.
        )
        # Keras loads a checkpoint's optimiser state only into an optimiser that is built.
        head.optimizer.build(head.trainable_variables)


def _recipe_for(head: keras.Model) -> Recipe:
    entry = entry_for(head)
    if isinstance(head, FineTuned):
        layers = head.top.count if head.top.depth else "all"
        return (entry or TOKENS).recipe("default", {"fine_tune": layers})
    return entry.default if entry else Recipe()


def _plan_steps(head: keras.Model, train: Features, recipe: Recipe, is_exact: bool) -> StepPlan:
    """Unless it `is_exact`, the run is rounded up to whole intervals."""
    steps, batch_size = recipe.plan(len(train))
    interval = math.ceil(steps / VALIDATIONS)
    # A step on tokens is slow enough that several in one call would save nothing.
    is_quick = _reads_stacks(head, train) and head.distribute_strategy.num_replicas_in_sync == 1
    most = min(_MAX_STEPS_PER_CALL, max(1, interval // 4)) if is_quick else 1
    per_call = next(size for size in range(most, 0, -1) if not is_exact or steps % size == 0)
    interval = math.ceil(interval / per_call) * per_call
    if not is_exact:
        steps = math.ceil(steps / interval) * interval
    return StepPlan(steps, batch_size, interval, per_call)


def _reads_stacks(head: keras.Model, rows: Features) -> bool:
    return all(rows.spec.feature(name).is_stack for name in inputs.input_names(head))
