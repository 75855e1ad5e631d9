"""Handing an oracle's trials out, to one worker or several, until the time is up."""

import gc
import math
import statistics
import threading
from collections.abc import Callable

from cnntrans_tf.recipe import VALIDATIONS
from cnntrans_tf.runtime.budget import Clock
from cnntrans_tf.search.keras_tuner.durable_oracles import (
    OBJECTIVE,
    Durable,
    Trial,
    fact,
    is_midway,
)
from cnntrans_tf.search.keras_tuner.trial_runner import Outcome, TrialRunner


class Schedule:
    """Any thread may call it.

    Args:
        reserve: The seconds to leave for closing the search, as things stand.
        judge: The scores of a trial that has run.
        on_trial: Called as each one ends.
    """

    def __init__(
        self,
        oracle: Durable,
        clock: Clock,
        reserve: Callable[[], float],
        judge: Callable[[Trial], dict[str, float]],
        on_trial: Callable[[Trial], None],
        max_trials: int | None = None,
    ) -> None:
        self.oracle = oracle
        self.clock = clock
        self.reserve = reserve
        self.judge = judge
        self.on_trial = on_trial
        self.max_trials = max_trials or float("inf")
        self.exhausted = False  # Whether the space ran out before the time.
        self.lock = threading.RLock()
        oracle.closing = self._is_closing

    @property
    def left(self) -> float:
        with self.lock:
            return self.clock.left - self.reserve()

    @property
    def is_over(self) -> bool:
        with self.lock:
            return not self.oracle.ongoing_trials and (self.exhausted or not self._has_room())

    def begin(self, worker: str) -> Trial | None:
        """The worker's next trial, or None if there is none now."""
        with self.lock:
            if worker not in self.oracle.ongoing_trials and not self._has_room():
                return None
            trial = self.oracle.create_trial(worker)
            self.exhausted = trial.status != "RUNNING" and not self.oracle.ongoing_trials
            return trial if trial.status == "RUNNING" else None

    def end(self, worker: str, outcome: Outcome) -> None:
        with self.lock:
            if (trial := self.oracle.ongoing_trials.get(worker)) is None:
                return  # It was taken for dead, and its trial has gone to another.
            scores = {OBJECTIVE: math.inf} if outcome.failure else self.judge(trial)
            facts = {**outcome.facts, **scores, "ended": self.clock.spent}
            self.oracle.update_trial(trial.trial_id, facts)
            trial.status = "FAILED" if outcome.failure else "COMPLETED"
            trial.message = outcome.failure
            self.oracle.end_trial(trial)
            self.oracle.prune_checkpoints()
            self.on_trial(trial)

    def lose(self, worker: str, by_hand: bool = False) -> Trial | None:
        """Takes a dead or stopped worker's trial back, to be run again."""
        with self.lock:
            return self.oracle.take_back(worker, by_hand)

    def run_here(self, runner: TrialRunner) -> None:
        # Garbage is collected for each new model, which is slow over all of TensorFlow.
        gc.freeze()
        try:
            while trial := self.begin("here"):
                self.end("here", runner.run_trial(trial, self.left))
        except KeyboardInterrupt:
            self.lose("here", by_hand=True)
            raise
        finally:
            gc.unfreeze()

    @property
    def _trials_left(self) -> float:
        return self.max_trials - len(self.oracle.end_order) - len(self.oracle.ongoing_trials)

    def _has_room(self) -> bool:
        return self.left > self._typical("setup_seconds") and self._trials_left > 0

    def _typical(self, name: str) -> float:
        done = self.oracle.completed()
        return statistics.median(fact(trial, name) for trial in done) if done else 0.0

    def _is_closing(self, trial: Trial) -> bool:
        """Whether one more trial might leave too little room to run this one to its end."""
        if self._trials_left == 1 and is_midway(trial, self.oracle.space):
            return True
        rest = run_seconds(trial, VALIDATIONS - fact(trial, "epochs"))
        return self.left < rest + 2 * self._typical("seconds")


def run_seconds(trial: Trial, epochs: float) -> float:
    """The time to set it up and run so many epochs, at the speed that it has shown."""
    setup, first = (
        fact(trial, "setup_seconds"),
        trial.hyperparameters.values.get("tuner/initial_epoch", 0),
    )
    training = fact(trial, "seconds") - setup - 2 * fact(trial, "scoring_seconds")
    return setup + epochs * max(training, 0) / (fact(trial, "epochs") - first)
