"""A KerasTuner tuner that runs until its time is up."""

import contextlib
import gc
import io
import math
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import keras_tuner
import tensorflow as tf

from cnntrans_tf.atomic import write_json
from cnntrans_tf.budget import Clock
from cnntrans_tf.records import Features
from cnntrans_tf.search.durable_oracles import OBJECTIVE, Durable, Trial
from cnntrans_tf.search.hypermodel import HeadHyperModel
from cnntrans_tf.training.callbacks import Deadline
from cnntrans_tf.training.fitting import CHECKS

_FAILURES = (keras_tuner.errors.FailedTrialError, tf.errors.OpError, MemoryError)


class TimedTuner(keras_tuner.Hyperband):
    """Takes any `Durable` oracle. From Hyperband it has the warm start of a promoted trial.

    Args:
        reserve: The seconds to leave for closing the search, if the given trial is the best.
    """

    def __init__(
        self,
        oracle: Durable,
        hypermodel: HeadHyperModel,
        folder: Path,
        clock: Clock,
        reserve: Callable[[Trial | None], float],
    ) -> None:
        self.clock = clock
        self.reserve = reserve
        self.logs = folder / "tensorboard"
        oracle.closing = self._is_closing
        with contextlib.redirect_stdout(io.StringIO()):  # KerasTuner prints when it reloads.
            keras_tuner.Tuner.__init__(
                self, oracle, hypermodel, directory=str(folder), project_name="trials"
            )
        self.save()

    @property
    def left(self) -> float:
        return self.clock.left - self.reserve(self.oracle.best())

    def run(
        self,
        train: Features,
        validation: Features,
        on_trial: Callable[[Trial], None],
        max_trials: int | None = None,
    ) -> bool:
        """Runs trials while there is time to start one. Returns whether the space ran out first."""
        # Keras collects garbage twice for each trial, which is slow over all of TensorFlow.
        gc.freeze()
        try:
            while self.left > self._typical("setup_seconds"):
                if max_trials and len(self.oracle.end_order) >= max_trials:
                    break
                trial = self.oracle.create_trial(self.tuner_id)
                if trial.status != "RUNNING":
                    return True
                self._attempt(trial, train, validation)
                self.on_trial_end(trial)
                self._prune()
                on_trial(trial)
        finally:
            gc.unfreeze()
        return False

    def load_model(self, trial: Trial) -> keras.Model:
        """Hyperband's own would first load the parent's checkpoint, which may be pruned."""
        model = self.hypermodel.build(trial.hyperparameters)
        model.load_weights(self._get_checkpoint_fname(trial.trial_id))
        return model

    def save(self) -> None:
        self.oracle.save()
        write_json(Path(self._get_tuner_fname()), self.get_state())

    def on_batch_end(self, trial: Trial, model: keras.Model, batch: int, logs: Any = None) -> None:
        self._marks.setdefault("first_step", time.monotonic())
        self._marks["last_step"] = time.monotonic()

    def on_epoch_end(self, trial: Trial, model: keras.Model, epoch: int, logs: Any = None) -> None:
        facts = {
            "epochs": epoch + 1,
            "parameters": sum(math.prod(weight.shape) for weight in model.trainable_weights),
            "scoring_seconds": time.monotonic() - self._marks["last_step"],
        }
        self._epochs.append({name: logs[name] for name in (OBJECTIVE, "val_accuracy")} | facts)

    def _try_build(self, hp: keras_tuner.HyperParameters) -> keras.Model:
        started = time.monotonic()
        model = super()._try_build(hp)
        self._build_seconds = time.monotonic() - started
        return model

    def _attempt(self, trial: Trial, train: Features, validation: Features) -> None:
        started = time.monotonic()
        self._marks: dict[str, float] = {}
        self._epochs: list[dict[str, float]] = []
        callbacks = [Deadline(self.left), keras.callbacks.TensorBoard(self.logs, write_graph=False)]
        try:
            self.run_trial(trial, train, validation, callbacks=callbacks)
            scored = [epoch for epoch in self._epochs if math.isfinite(epoch[OBJECTIVE])]
            if not scored:
                raise keras_tuner.errors.FailedTrialError(
                    "Training diverged: its scores are not finite."
                )
        except _FAILURES as error:
            memory = isinstance(error, tf.errors.ResourceExhaustedError | MemoryError)
            trial.status = "FAILED"
            trial.message = "Out of memory." if memory else str(error).strip()[:200]
            facts = {OBJECTIVE: math.inf}
        except KeyboardInterrupt:
            self.oracle.interrupted(trial)
            raise
        else:
            facts = {
                **min(scored, key=lambda epoch: epoch[OBJECTIVE]),
                "epochs": self._epochs[-1]["epochs"],
                "scoring_seconds": min(epoch["scoring_seconds"] for epoch in self._epochs),
                "build_seconds": self._build_seconds,
                "setup_seconds": self._marks["first_step"] - started,
            }
        facts.update(seconds=time.monotonic() - started, ended=self.clock.spent)
        self.oracle.update_trial(trial.trial_id, facts)
        if trial.status == "RUNNING":
            trial.status = "COMPLETED"

    def _typical(self, name: str) -> float:
        done = [t for t in self.oracle.trials.values() if t.status == "COMPLETED"]
        return statistics.median(fact(trial, name) for trial in done) if done else 0.0

    def _is_closing(self, trial: Trial) -> bool:
        """Whether one more trial might leave too little time to run this one to its end."""
        setup, epochs = fact(trial, "setup_seconds"), fact(trial, "epochs")
        done = epochs - trial.hyperparameters["tuner/initial_epoch"]
        rest = setup + (CHECKS - epochs) * (fact(trial, "seconds") - setup) / done
        return self.left < rest + 2 * self._typical("seconds")

    def _prune(self) -> None:
        needed = self.oracle.needed()
        for path in Path(self.project_dir).glob("trial_*/checkpoint*"):
            if path.parent.name.removeprefix("trial_") not in needed:
                path.unlink()


def fact(trial: Trial, name: str) -> Any:
    """Something that `TimedTuner` recorded of a trial, or None."""
    return float(trial.metrics.get_last_value(name)) if trial.metrics.exists(name) else None
