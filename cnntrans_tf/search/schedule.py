"""Handing an oracle's trials out, to one worker or several, until the time is up."""

import dataclasses
import gc
import math
import statistics
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from cnntrans_tf.recipe import VALIDATIONS
from cnntrans_tf.runtime.budget import Clock
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.search.trial import Trial, TrialResult

if TYPE_CHECKING:
    from cnntrans_tf.search.oracles import SearchOracle


@dataclasses.dataclass
class Schedule:
    """Any thread may call it.

    Attributes:
        reserve: The seconds to leave for the final selection, as things stand.
        judge: Adds the scores to the result of a trial that has run.
        on_trial: Called with each one's name as it ends.
        is_exhausted: Whether the space ran out before the time.
    """

    oracle: "SearchOracle"
    clock: Clock
    reserve: Callable[[], float]
    judge: Callable[[Trial, TrialResult], TrialResult]
    on_trial: Callable[[str], None]
    max_trials: float = math.inf
    is_exhausted: bool = False
    is_closed: bool = False
    _lock: threading.RLock = dataclasses.field(default_factory=threading.RLock)

    @property
    def left(self) -> float:
        with self._lock:
            return self.clock.left - self.reserve()

    @property
    def is_over(self) -> bool:
        with self._lock:
            return not self.oracle.ongoing_trials and (self.is_exhausted or not self._has_room())

    def begin(self, worker: str) -> Trial | None:
        """The worker's next trial, or None if there is none now."""
        with self._lock:
            if self.is_closed or not self._has_room():
                return None
            trial = self.oracle.begin(worker, self._is_due)
            self.is_exhausted = not (trial or self.oracle.ongoing_trials)
            return trial

    def end(self, worker: str, result: TrialResult) -> None:
        with self._lock:
            trial = self.oracle.running(worker)
            if trial is None:  # It came too late.
                return
            if not result.failure:
                result = self.judge(trial, result)
            self.oracle.end(trial.name, result.updated(ended=self.clock.spent))
            self.on_trial(trial.name)

    def lose(self, worker: str) -> None:
        """Takes a dead worker's trial back, to be run again."""
        with self._lock:
            if trial := self.oracle.take_back(worker):
                fate = "has failed" if trial.result.failure else "will be run again"
                log.warning("The worker %s died. Its trial %s %s.", worker, trial.name, fate)

    def close(self) -> None:
        """The trials that are still running wait for the search's next run."""
        with self._lock:
            self.is_closed = True
            for worker in list(self.oracle.ongoing_trials):
                self.oracle.take_back(worker, by_hand=True)

    def run_here(self, run: Callable[[Trial, float], TrialResult]) -> None:
        # Garbage is collected for each new model, which is slow over all of TensorFlow.
        gc.freeze()
        try:
            while trial := self.begin("here"):
                self.end("here", run(trial, self.left))
        except KeyboardInterrupt:
            self.close()
            raise
        finally:
            gc.unfreeze()

    @property
    def _trials_left(self) -> float:
        return self.max_trials - len(self.oracle.end_order) - len(self.oracle.ongoing_trials)

    def _has_room(self) -> bool:
        setup = self._typical(lambda result: result.setup_seconds)
        return self.left > setup and self._trials_left > 0

    def _typical(self, seconds: Callable[[TrialResult], float]) -> float:
        times = [seconds(trial.result) for trial in self.oracle.completed()]
        return statistics.median(times or [0.0])

    def _is_due(self, trial: Trial) -> bool:
        """Whether one more trial might leave too little room to run this one to its end."""
        if self._trials_left == 1 and self.oracle.space.is_midway(trial):
            return True
        rest = trial.run_seconds(VALIDATIONS - trial.result.epochs)
        return self.left < rest + 2 * self._typical(lambda result: result.seconds)
