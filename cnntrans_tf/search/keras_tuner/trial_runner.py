"""Training one trial through KerasTuner, in whichever process it falls to."""

import dataclasses
import math
import time

import keras
import keras_tuner
import tensorflow as tf
from keras_tuner.errors import FailedTrialError

from cnntrans_tf.records import Features
from cnntrans_tf.search.assignment import Assignment
from cnntrans_tf.search.keras_tuner.durable_oracles import OBJECTIVE, PROJECT, Trial
from cnntrans_tf.search.keras_tuner.hypermodel import HeadHyperModel
from cnntrans_tf.serving.latency import Stopwatch
from cnntrans_tf.training.callbacks import Deadline, Logs, tensorboard

_FAILURES = (FailedTrialError, tf.errors.OpError, MemoryError)


@dataclasses.dataclass(frozen=True)
class Outcome:
    """A trial's scores and costs, and why it failed if it did."""

    facts: dict[str, float]
    failure: str | None = None


class TrialRunner(keras_tuner.Hyperband):
    """Asks no oracle for anything. From Hyperband it has the warm start of a promoted trial."""

    def __init__(self, assignment: Assignment, features: dict[str, Features]) -> None:
        self.assignment = assignment
        self.sets = features["train"], features["validation"]
        unused = keras_tuner.Oracle(keras_tuner.Objective(OBJECTIVE, "min"))
        keras_tuner.Tuner.__init__(
            self, unused, directory=str(assignment.folder), project_name=PROJECT
        )
        backbone, spec = assignment.backbone, features["train"].spec
        self.hypermodel = HeadHyperModel(spec, assignment.space, backbone, backbone.runtime.seed)
        self.stopwatch = Stopwatch(backbone, assignment.parts["train"])

    def reload(self) -> None:
        """The search's state is the schedule's."""

    def attempt(self, trial: Trial, seconds: float) -> Outcome:
        """Trains for at most `seconds`."""
        started, failure = time.monotonic(), None
        self._facts: dict[str, float] = {}
        self._marks: dict[str, float] = {}
        self._epochs: list[dict[str, float]] = []
        callbacks = [Deadline(seconds), tensorboard(self.assignment.folder / "tensorboard")]
        try:
            self.run_trial(trial, *self.sets, callbacks=callbacks)
            scored = [epoch for epoch in self._epochs if math.isfinite(epoch[OBJECTIVE])]
            if not scored:
                raise FailedTrialError("Training diverged: its scores are not finite.")
        except _FAILURES as error:
            memory = isinstance(error, tf.errors.ResourceExhaustedError | MemoryError)
            failure = "Out of memory." if memory else str(error).strip()[:200]
            facts = {OBJECTIVE: math.inf}
        else:
            facts = {
                **min(scored, key=lambda epoch: epoch[OBJECTIVE]),
                "epochs": self._epochs[-1]["epochs"],
                "scoring_seconds": min(epoch["scoring_seconds"] for epoch in self._epochs),
                "setup_seconds": self._marks["first_step"] - started,
            }
        return Outcome({**facts, **self._facts, "seconds": time.monotonic() - started}, failure)

    def load_model(self, trial: Trial) -> keras.Model:
        """Hyperband's own would first load the parent's checkpoint, which may be pruned."""
        model = self.hypermodel.build(trial.hyperparameters)
        model.load_weights(self._get_checkpoint_fname(trial.trial_id))
        return model

    def on_batch_end(self, trial: Trial, model: keras.Model, batch: int, logs: Logs = None) -> None:
        self._marks.setdefault("first_step", time.monotonic())
        self._marks["last_step"] = time.monotonic()

    def on_epoch_end(self, trial: Trial, model: keras.Model, epoch: int, logs: Logs = None) -> None:
        facts = {
            "epochs": epoch + 1,
            "parameters": sum(math.prod(weight.shape) for weight in model.trainable_weights),
            "scoring_seconds": time.monotonic() - self._marks["last_step"],
        }
        self._epochs.append(
            {name: (logs or {})[name] for name in (OBJECTIVE, "val_accuracy")} | facts
        )

    def _try_build(self, hp: keras_tuner.HyperParameters) -> keras.Model:
        started = time.monotonic()
        model = super()._try_build(hp)
        self._facts["build_seconds"] = time.monotonic() - started
        if self.assignment.max_latency:
            self._facts["latency"] = seconds = self.stopwatch.of_head(model)
            if seconds > self.assignment.max_latency:
                raise FailedTrialError(f"Too slow: {1000 * seconds:.1f} ms.")
        return model
