"""Running one trial, in whichever process it falls to."""

import dataclasses
import math
import time
from collections.abc import Callable
from pathlib import Path

import keras
import keras_tuner
import numpy as np
import tensorflow as tf
from keras_tuner.errors import FailedTrialError

from cnntrans_tf import training
from cnntrans_tf.errors import DivergenceError
from cnntrans_tf.recipe import VALIDATIONS, Recipe
from cnntrans_tf.records import Features
from cnntrans_tf.search.assignment import Assignment
from cnntrans_tf.search.keras_tuner.durable_oracles import OBJECTIVE, PROJECT, Trial, fact
from cnntrans_tf.search.keras_tuner.hypermodel import HeadHyperModel, state_files
from cnntrans_tf.search.keras_tuner.traced_models import TracedModels
from cnntrans_tf.search.predictions import Predictions
from cnntrans_tf.serving.latency import Stopwatch
from cnntrans_tf.training.callbacks import Deadline, Logs, tensorboard
from cnntrans_tf.training.result import FitResult

_FAILURES = (FailedTrialError, DivergenceError, tf.errors.OpError, MemoryError)
_MIN_SOLVED_ROWS = 300


@dataclasses.dataclass(frozen=True)
class Outcome:
    """A trial's costs, and why it failed if it did. Its predictions are in its folder."""

    facts: dict[str, float]
    failure: str | None = None


class TrialRunner(keras_tuner.Tuner):
    """Asks no oracle for anything. Hyperband's epochs are steps, or rows for a solved head."""

    def __init__(self, assignment: Assignment, features: dict[str, Features]) -> None:
        self.assignment, self.features = assignment, features
        unused = keras_tuner.Oracle(keras_tuner.Objective(OBJECTIVE, "min"))
        super().__init__(unused, directory=str(assignment.folder), project_name=PROJECT)
        backbone, spec = assignment.backbone, features["train"].spec
        self.hypermodel = HeadHyperModel(spec, assignment.space, backbone, backbone.runtime.seed)
        self.stopwatch = Stopwatch(backbone, assignment.parts["train"])
        self._models = TracedModels()
        self._latencies: dict[str, float] = {}

    def reload(self) -> None:
        """The search's state is the schedule's."""

    def run_trial(self, trial: Trial, seconds: float) -> Outcome:
        """Trains for at most `seconds`."""
        self._started, failure = time.monotonic(), None
        self._facts: dict[str, float] = {}
        entry, _ = self.hypermodel.plan(trial.hyperparameters.values)
        try:
            result = self._solve(trial) if entry.is_solved else self._train(trial, seconds)
            self._record(trial, result)
        except _FAILURES as error:
            self._models.release(self._structure(trial))
            memory = isinstance(error, tf.errors.ResourceExhaustedError | MemoryError)
            failure = "Out of memory." if memory else str(error).strip()[:200]
        return Outcome({**self._facts, "seconds": self._elapsed()}, failure)

    def predictions(self, trial: Trial) -> Predictions:
        return Predictions.load(self._file(trial, "predictions.npz"))

    def load_model(self, trial: Trial) -> keras.Model:
        """With the weights that were scored."""
        if (solved := self._file(trial, "keras")).exists():
            return keras.saving.load_model(solved, compile=False, safe_mode=True)
        model = self.hypermodel.build(trial.hyperparameters)
        model.load_weights(self._get_checkpoint_fname(trial.trial_id))
        return model

    def refit(
        self, trial: Trial, rows: Features, has_time: Callable[[float], bool]
    ) -> keras.Model | None:
        """The same on other rows, up to the epoch that was scored. None if that fails.

        One that `can_average` runs twice if there is time for that many more seconds, and gets the
        mean of the two runs' weights.
        """
        self._started, seed = time.monotonic(), self.hypermodel.seed
        entry, recipe = self.hypermodel.plan(trial.hyperparameters.values)

        def run(seed: int) -> keras.Model:
            model, span = self._fresh(trial), (0, int(fact(trial, "kept_epoch")))
            return training.fit(model, rows, recipe=_unwatched(recipe), seed=seed, span=span).head

        try:
            if entry.is_solved:
                return training.train_head(entry, recipe, rows, seed).head
            head = run(seed)
            if self.can_average(trial) and has_time(self._elapsed()):
                first = [weight.numpy() for weight in head.trainable_weights]
                head = run(seed + 1)
                for weight, value in zip(head.trainable_weights, first, strict=True):
                    weight.assign((weight + value) / 2)
            return head
        except _FAILURES:
            return None
        finally:
            self._models.release(self._structure(trial))

    def can_average(self, trial: Trial) -> bool:
        """Whether it is a linear head on tuned layers, whose runs all end close to each other.

        Hidden layers that start at random may end in different minima, with nonsense between them.
        """
        head, options = self.assignment.space.configuration(trial.hyperparameters.values)
        if head != "tokens" or not options["fine_tune"]:
            return False
        return options["encoder_layers"] + options["conv_layers"] + options["dense_layers"] == 1

    def _solve(self, trial: Trial) -> FitResult:
        values, train, seed = (
            trial.hyperparameters.values,
            self.features["train"],
            self.hypermodel.seed,
        )
        epochs = values.get("tuner/epochs", VALIDATIONS)
        count = max(_MIN_SOLVED_ROWS, round(len(train) * epochs / VALIDATIONS))
        rows = train.take(np.sort(np.random.default_rng(seed).permutation(len(train))[:count]))
        trainer = training.plan_training(
            *self.hypermodel.plan(values), rows.spec, rows.backbone, seed
        )
        rows.require(trainer.reads)
        self._facts |= dict.fromkeys(["build_seconds", "setup_seconds"], self._elapsed())
        self._facts |= dict.fromkeys(["epochs", "kept_epoch"], epochs)
        result = trainer.run(rows)
        self._check_latency(trial, result.head)
        result.head.save(self._file(trial, "keras"))
        return result

    def _train(self, trial: Trial, seconds: float) -> FitResult:
        values, deadline = trial.hyperparameters.values, Deadline(seconds)
        recipe, files = self.hypermodel.plan(values)[1], state_files(self, trial)
        model = self._fresh(trial)
        if "tuner/trial_id" in values and not files.before:  # Release 0.1 kept only these.
            model.load_weights(self._get_checkpoint_fname(values["tuner/trial_id"]))
        self._facts["build_seconds"] = self._elapsed()
        self._check_latency(trial, model)

        def note_setup(batch: int, logs: Logs = None) -> None:
            self._facts.setdefault("setup_seconds", self._elapsed())

        callbacks = [deadline, keras.callbacks.LambdaCallback(on_train_batch_end=note_setup)]
        callbacks.append(tensorboard(self.assignment.folder / "tensorboard"))
        self._configure_tensorboard_dir(callbacks, trial)
        first = values.get("tuner/initial_epoch", 0)
        result = training.fit(
            model,
            self.features["train"],
            self.features["validation"] if recipe.patience else None,  # Else only the end counts.
            recipe=_unwatched(recipe),
            seed=self.hypermodel.seed,
            callbacks=callbacks,
            progress=False,
            span=(first, values.get("tuner/epochs", VALIDATIONS)),
            states=files,
        )
        self._facts |= {"epochs": first + len(result.history["loss"]), **result.notes}
        model.save_weights(self._get_checkpoint_fname(trial.trial_id))
        return result

    def _record(self, trial: Trial, result: FitResult) -> None:
        before = self._elapsed()
        predictions = Predictions.of(result.head, self.features, result.held_out)
        if not np.isfinite(predictions.probabilities).all():
            raise FailedTrialError("Training diverged: its scores are not finite.")
        predictions.save(self._file(trial, "predictions.npz"))
        weights = result.head.trainable_weights or result.head.weights
        self._facts |= {
            "parameters": sum(math.prod(weight.shape) for weight in weights),
            "rows": result.rows,
            "steps": result.steps,
            "scoring_seconds": (self._elapsed() - before) / 2,  # For each of the two parts.
        }

    def _check_latency(self, trial: Trial, model: keras.Model) -> None:
        if most := self.assignment.max_latency:
            # A solved head grows with its rows, so it is timed anew.
            if (
                key := self._structure(trial)
            ) not in self._latencies or not model.trainable_weights:
                self._latencies[key] = self.stopwatch.of_head(model)
            self._facts["latency"] = seconds = self._latencies[key]
            if seconds > most:
                raise FailedTrialError(f"Too slow: {1000 * seconds:.1f} ms.")

    def _fresh(self, trial: Trial) -> keras.Model:
        structure, build = self._structure(trial), self.hypermodel.build
        return self._models.fresh(structure, lambda: build(trial.hyperparameters))

    def _structure(self, trial: Trial) -> str:
        return self.assignment.space.structure(trial.hyperparameters.values)

    def _file(self, trial: Trial, ending: str) -> Path:
        """All that is named `checkpoint` goes once the trial can no longer win."""
        return Path(self.get_trial_dir(trial.trial_id), f"checkpoint.{ending}")

    def _elapsed(self) -> float:
        return time.monotonic() - self._started


def _unwatched(recipe: Recipe) -> Recipe:
    """It holds out no rows of its own."""
    return dataclasses.replace(recipe, validation_fraction=0)
