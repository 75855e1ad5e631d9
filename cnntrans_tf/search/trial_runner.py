"""Running one trial, in whichever process it falls to."""

import dataclasses
import gc
import math
from collections.abc import Callable
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras_tuner.errors import FailedTrialError
from tensorboard.plugins.hparams import api as hparams

from cnntrans_tf import migrations
from cnntrans_tf.errors import DivergenceError
from cnntrans_tf.model.latency import Stopwatch
from cnntrans_tf.recipe import VALIDATIONS, Recipe
from cnntrans_tf.records.features import Features
from cnntrans_tf.runtime.budget import Clock
from cnntrans_tf.search.hypermodel import HeadHyperModel, state_files
from cnntrans_tf.search.rows import SearchFeatures, save_predictions
from cnntrans_tf.search.trial import Trial, TrialResult, trial_folder
from cnntrans_tf.search.workers import WorkerContext
from cnntrans_tf.training.callbacks import Deadline, tensorboard
from cnntrans_tf.training.candidate import Candidate, Guidance, HeldOut
from cnntrans_tf.training.gradient.spans import fit_span
from cnntrans_tf.training.trainer import make_trainer, train_head

KEPT_MODELS = 3
_MAX_PARAMETERS = 60_000_000  # Each is held four times: itself, its first value and Adam's two.


_FAILURES = (FailedTrialError, DivergenceError, tf.errors.OpError, MemoryError)
_MIN_SOLVED_ROWS = 300


class TrialRunner:
    """Hyperband's epochs are steps, or rows for a solved head."""

    def __init__(self, context: WorkerContext, features: SearchFeatures) -> None:
        self.context = context
        self.features = features
        self.space = context.space
        self.seed = context.runtime.seed
        self.hypermodel = HeadHyperModel(
            features.whole.spec, context.space, context.backbone, self.seed, context.runtime
        )
        self.stopwatch = Stopwatch.on(features.store, context.rows.train)
        self._models = TracedModels()
        self._latencies: dict[str, float] = {}

    def run(self, trial: Trial, seconds: float) -> TrialResult:
        """Trains for at most `seconds`. The chief adds the scores."""
        clock = Clock(seconds)
        self._folder(trial.name).mkdir(parents=True, exist_ok=True)
        is_solved = self.hypermodel.entry_and_recipe(trial.values)[0].is_solved
        try:
            fitted, result = self._solve(trial, clock) if is_solved else self._train(trial, clock)
            result = self._with_predictions(trial, fitted, result)
        except _FAILURES as error:
            self._models.release(self.space.structure(trial.values))
            is_memory = isinstance(error, tf.errors.ResourceExhaustedError | MemoryError)
            result = TrialResult(
                failure="Out of memory." if is_memory else str(error).strip()[:200]
            )
        latency = self._latencies.get(self.space.structure(trial.values))
        return result.updated(seconds=clock.spent, latency=latency)

    def predictions(self, trial: Trial) -> HeldOut:
        """They are made again if its folder has none."""
        stored = self.features.load_predictions(self._file(trial, "predictions.npz"))
        return stored or self.features.predict(self.load_model(trial))

    def load_model(self, trial: Trial) -> keras.Model:
        """With the weights that were scored."""
        solved = self._file(trial, "keras")
        if solved.exists():
            return keras.saving.load_model(solved, compile=False, safe_mode=True)
        model = self.hypermodel.model_for(trial.values)
        model.load_weights(self._file(trial, "weights.h5"))
        return model

    def refit(
        self, trial: Trial, rows: Features, has_time: Callable[[float], bool]
    ) -> keras.Model | None:
        """The same on other rows, up to the epoch that was scored. None if that fails.

        One that `can_average` runs twice if there is time for that many more seconds, and gets the
        mean of the two runs' weights.
        """
        clock = Clock()
        entry, recipe = self.hypermodel.entry_and_recipe(trial.values)

        def run(seed: int) -> keras.Model:
            model = self._fresh(trial)
            fit_span(
                model, rows, Guidance(), _unwatched(recipe), seed, range(trial.result.kept_epoch)
            )
            return model

        try:
            if entry.is_solved:
                return train_head(entry, recipe, rows, self.seed).head
            head = run(self.seed)
            if self.can_average(trial) and has_time(clock.spent):
                first = [weight.numpy() for weight in head.trainable_weights]
                head = run(self.seed + 1)
                for weight, value in zip(head.trainable_weights, first, strict=True):
                    weight.assign((weight + value) / 2)
            return head
        except _FAILURES:
            return None
        finally:
            self._models.release(self.space.structure(trial.values))

    def can_average(self, trial: Trial) -> bool:
        """Whether it is a linear head on tuned layers, whose runs all end close to each other.

        Hidden layers that start at random may end in different minima, with nonsense between them.
        """
        head, options = self.space.configuration(trial.values)
        if head != "tokens" or not options["fine_tune"]:
            return False
        return options["encoder_layers"] + options["conv_layers"] + options["dense_layers"] == 1

    def _solve(self, trial: Trial, clock: Clock) -> tuple[Candidate, TrialResult]:
        train = self.features.part("train")
        epochs = trial.epochs.stop
        count = max(_MIN_SOLVED_ROWS, round(len(train) * epochs / VALIDATIONS))
        rows = train.take(np.sort(np.random.default_rng(self.seed).permutation(len(train))[:count]))
        entry, recipe = self.hypermodel.entry_and_recipe(trial.values)
        trainer = make_trainer(entry, recipe, rows.spec, rows.backbone, self.context.runtime)
        rows.require(trainer.reads)
        setup = clock.spent
        fitted = trainer.run(rows, Guidance())
        self._check_latency(trial, fitted.head)
        fitted.head.save(self._file(trial, "keras"))
        return fitted, TrialResult(
            build_seconds=setup, setup_seconds=setup, epochs=epochs, kept_epoch=epochs
        )

    def _train(self, trial: Trial, clock: Clock) -> tuple[Candidate, TrialResult]:
        entry, recipe = self.hypermodel.entry_and_recipe(trial.values)
        model = self._fresh(trial)
        if earlier := trial.parent and migrations.trial_weights(self._folder(trial.parent)):
            model.load_weights(earlier)
        built = clock.spent
        self._check_latency(trial, model)
        steps_ended: list[float] = []
        logs = self.context.folder / "tensorboard" / trial.name
        callbacks = [
            Deadline(clock.left),
            keras.callbacks.LambdaCallback(
                on_train_batch_end=lambda batch, logs: steps_ended.append(clock.spent)
            ),
            tensorboard(logs),
            hparams.KerasCallback(str(logs), trial.values, trial.name),
        ]
        train = self.features.part("train")
        # Without early stopping, only the end counts.
        watched = self.features.part("validation") if recipe.patience else None
        guidance = Guidance(watched, callbacks, progress=False)
        files = state_files(trial, self._folder)
        span = fit_span(model, train, guidance, _unwatched(recipe), self.seed, trial.epochs, files)
        model.save_weights(self._file(trial, "weights.h5"))
        return Candidate(entry.name, model, None, rows=len(train), steps=span.steps), TrialResult(
            build_seconds=built,
            setup_seconds=steps_ended[0],
            epochs=trial.epochs.start + len(span.history["loss"]),
            kept_epoch=span.kept_epoch,
        )

    def _with_predictions(
        self, trial: Trial, fitted: Candidate, result: TrialResult
    ) -> TrialResult:
        clock = Clock()
        predictions = self.features.predict(fitted.head, fitted.held_out)
        if not np.isfinite(predictions.probabilities).all():
            raise FailedTrialError("Training diverged: its scores are not finite.")
        save_predictions(predictions, self._file(trial, "predictions.npz"))
        return result.updated(
            parameters=fitted.parameters,
            rows=fitted.rows,
            steps=fitted.steps,
            scoring_seconds=clock.spent / 2,
        )

    def _check_latency(self, trial: Trial, model: keras.Model) -> None:
        if self.context.max_latency is None:
            return
        structure = self.space.structure(trial.values)
        # A solved head grows with its rows, so it is timed anew.
        if structure not in self._latencies or not model.trainable_weights:
            self._latencies[structure] = self.stopwatch.of_head(model)
        if self._latencies[structure] > self.context.max_latency:
            raise FailedTrialError(f"Too slow: {1000 * self._latencies[structure]:.1f} ms.")

    def _fresh(self, trial: Trial) -> keras.Model:
        structure = self.space.structure(trial.values)
        return self._models.fresh(structure, lambda: self.hypermodel.model_for(trial.values))

    def _folder(self, name: str) -> Path:
        return trial_folder(self.context.folder, name)

    def _file(self, trial: Trial, ending: str) -> Path:
        return self._folder(trial.name) / f"checkpoint.{ending}"


def _unwatched(recipe: Recipe) -> Recipe:
    """It holds out no rows of its own."""
    return dataclasses.replace(recipe, validation_fraction=0)


class TracedModels:
    """The last few trials' models, so that a later trial of the same structure traces nothing."""

    def __init__(self) -> None:
        self._kept: dict[str, tuple[keras.Model, list[np.ndarray]]] = {}

    def fresh(self, structure: str, build: Callable[[], keras.Model]) -> keras.Model:
        """A model as `build` gives it, down to the state of its dropout."""
        if structure in self._kept:
            model, first = self._kept[structure] = self._kept.pop(structure)
            for variable, value in zip(_state(model), first, strict=True):
                variable.assign(value)
            return model
        while len(self._kept) >= KEPT_MODELS or self._parameters() > _MAX_PARAMETERS:
            del self._kept[next(iter(self._kept))]
        keras.backend.clear_session(free_memory=False)
        gc.collect()
        model = build()
        self._kept[structure] = model, [variable.numpy() for variable in _state(model)]
        return model

    def release(self, structure: str) -> None:
        """For a model that has failed, or that is now another's to keep."""
        self._kept.pop(structure, None)

    def _parameters(self) -> int:
        return sum(math.prod(value.shape) for _, first in self._kept.values() for value in first)


def _state(model: keras.Model) -> list[keras.Variable]:
    """Without the metrics' variables, which change when it is compiled."""
    metrics = {id(variable) for variable in model.metrics_variables}
    return [variable for variable in model.variables if id(variable) not in metrics]
