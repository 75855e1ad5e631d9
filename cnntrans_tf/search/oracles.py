"""The oracles of an unattended search: they keep to what is affordable, and survive a kill.

This and the other oracles' files are all that touch KerasTuner's private members.
"""

import itertools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import keras_tuner
import msgspec
from keras_tuner.src.engine.trial import Trial as TunerTrial

from cnntrans_tf import migrations
from cnntrans_tf.backbone.files import Json, load_json
from cnntrans_tf.recipe import VALIDATIONS, Options
from cnntrans_tf.search.bayesian_hyperband import BayesianHyperbandOracle
from cnntrans_tf.search.hypermodel import declare_space
from cnntrans_tf.search.space import Space
from cnntrans_tf.search.trial import Trial, TrialResult, TrialValues
from cnntrans_tf.storage.atomic import write_json

OBJECTIVE = "val_calibrated_brier"
_DRAWS = 40
_MAX_STARTS = 3


class SearchOracle(keras_tuner.Oracle):
    """Goes before one of KerasTuner's oracles among a class's bases. It has no end of its own.

    Args:
        space: What is searched.
        rows: How many a trial trains on.
        relative_cost: A trial's estimated cost over the most that one may have.
        seed: The search's.
    """

    trials: dict[str, TunerTrial]
    ongoing_trials: dict[str, TunerTrial]
    _retry_queue: list[str]
    unending: ClassVar[Options]  # The arguments under which that oracle never stops.

    def __init__(
        self, space: Space, rows: int, relative_cost: Callable[[TrialValues], float], seed: int
    ) -> None:
        super().__init__(
            objective=keras_tuner.Objective(OBJECTIVE, "min"),
            # KerasTuner counts its seed up with each draw, so near seeds would share their draws.
            seed=1 + 1_000_003 * seed,
            max_consecutive_failed_trials=2**31,
            **self.unending,
        )
        self.space = space
        self.rows = rows
        self.relative_cost = relative_cost
        self.verbose = 0
        self._results: dict[str, TrialResult] = {}
        self._starts: dict[str, int] = {}

    def open(self, folder: Path) -> None:
        """Goes on from the state in the search's `folder`, or starts one there."""
        self._set_project_dir(str(folder), "trials")
        if Path(self._get_oracle_fname()).exists():
            self.reload()
        else:
            self.update_space(declare_space(self.space, self.get_space()))
        self.save()

    def begin(self, worker: str, is_due: Callable[[Trial], bool]) -> Trial | None:
        """The worker's next trial. A leader that `is_due` is run to its end before any other."""
        self._is_due = is_due
        trial = self.create_trial(worker)
        if trial.status != "RUNNING":
            return None
        self._starts[trial.trial_id] = self._starts.get(trial.trial_id, 0) + 1
        self.save()
        return self._typed(trial)

    def running(self, worker: str) -> Trial | None:
        trial = self.ongoing_trials.get(worker)
        return self._typed(trial) if trial else None

    def end(self, name: str, result: TrialResult) -> None:
        trial = self.trials[name]
        self._record(name, result)
        self.update_trial(name, {OBJECTIVE: math.inf if result.failure else result.brier})
        trial.status = "FAILED" if result.failure else "COMPLETED"
        trial.message = result.failure
        self.end_trial(trial)
        needed = self.needed()
        for path in Path(self._project_dir).glob("trial_*/checkpoint*"):
            if path.parent.name.removeprefix("trial_") not in needed:
                path.unlink(missing_ok=True)

    def take_back(self, worker: str, by_hand: bool = False) -> Trial | None:
        """Queues a worker's trial again. A stop `by_hand` is not the trial's fault."""
        trial = self.ongoing_trials.pop(worker, None)
        if trial is None:
            return None
        if by_hand:
            self._starts.pop(trial.trial_id, None)
        self._requeue(trial)
        self.save()
        return self._typed(trial)

    def ended(self) -> list[Trial]:
        return [self._typed(trial) for trial in self.trials.values() if trial.status != "RUNNING"]

    def completed(self) -> list[Trial]:
        return [trial for trial in self.ended() if not trial.result.failure]

    def leaders(self) -> list[Trial]:
        """The best of each kind of head, in the order in which they join a blend."""
        return self._first_of_each_kind(lambda trial: trial.rank)

    def nominees(self) -> list[Trial]:
        """The leaders, but that one which stopped midway gives way to the best that did not."""
        return self._first_of_each_kind(lambda trial: (self.space.is_midway(trial), trial.rank))

    def needed(self) -> set[str]:
        """The trials whose checkpoints may still be read."""
        running = [
            self._typed(trial) for trial in self.trials.values() if trial.status == "RUNNING"
        ]
        kept = [*running, *self.leaders(), *self.nominees()]
        return {trial.name for trial in kept} | {trial.parent for trial in running if trial.parent}

    def allows(self, values: TrialValues) -> bool:
        return self.relative_cost(values) <= 1

    def get_state(self) -> Json:
        return {**super().get_state(), "starts": self._starts}

    def set_state(self, state: Json) -> None:
        super().set_state(state)
        self._starts = state["starts"]

    def save(self) -> None:
        write_json(Path(self._get_oracle_fname()), self.get_state())

    def reload(self) -> None:
        """A kill may have come between any two of KerasTuner's writes."""
        super().reload()
        self.trials = {name: self.trials[name] for name in self.start_order}
        self._retry_queue = []
        self.ongoing_trials = {}
        for name, trial in self.trials.items():
            if trial.status != "RUNNING":
                path = self._result_file(name)
                stored = (
                    load_json(path) if path.exists() else migrations.trial_result(trial.get_state())
                )
                self._results[name] = msgspec.convert(stored, TrialResult, strict=False)
            self._requeue(trial)

    def _typed(self, trial: TunerTrial) -> Trial:
        result = self._results.get(trial.trial_id, TrialResult())
        return Trial(trial.trial_id, trial.hyperparameters.values, result)

    def _first_of_each_kind(self, key: Callable[[Trial], Any]) -> list[Trial]:
        worst_first = sorted(self.completed(), key=key, reverse=True)
        best = {self.space.kind(trial.values): trial for trial in worst_first}
        return [best[kind] for kind in self.space.preset.kinds if kind in best]

    def _random_values(self) -> TrialValues | None:
        """The first affordable draw, or else the cheapest."""
        drawn: list[TrialValues] = []
        for values in itertools.islice(iter(super()._random_values, None), _DRAWS):
            if self.allows(values):
                return values
            drawn.append(values)
        exhausted = any(self.allows(t.hyperparameters.values) for t in self.trials.values())
        return None if exhausted else min(drawn, key=self.relative_cost, default=None)

    def _save_trial(self, trial: TunerTrial) -> None:
        write_json(Path(self._get_trial_dir(trial.trial_id), "trial.json"), trial.get_state())

    def _result_file(self, name: str) -> Path:
        return Path(self._get_trial_dir(name), "result.json")

    def _record(self, name: str, result: TrialResult) -> None:
        write_json(self._result_file(name), result)
        self._results[name] = result

    def _requeue(self, trial: TunerTrial) -> None:
        name = trial.trial_id
        if trial.status == "RUNNING" and self._starts.get(name, 0) >= _MAX_STARTS:
            trial.status = "FAILED"
            trial.message = f"The process died {_MAX_STARTS} times, perhaps out of memory."
            self._record(name, TrialResult(failure=trial.message))
            self._save_trial(trial)
        if trial.status == "RUNNING":
            trial.metrics = type(trial.metrics)()
            self._retry_queue.append(name)
        elif name not in self.end_order:
            self.end_order.append(name)


class RandomOracle(SearchOracle, keras_tuner.oracles.RandomSearchOracle):
    unending: ClassVar[Options] = {"max_trials": None}


class BracketOracle(SearchOracle, keras_tuner.oracles.HyperbandOracle):
    """Hyperband, which also runs its leaders to their end while there is time."""

    unending: ClassVar[Options] = {"max_epochs": VALIDATIONS, "hyperband_iterations": None}

    def populate_space(self, trial_id: str) -> Json:
        waiting = sorted(filter(self._is_unfinished, self.leaders()), key=lambda trial: trial.rank)
        if due := next(filter(self._is_due, waiting), None):
            return _to_its_end(due)
        # A failed trial gives its place up, since a round that is short promotes too few.
        for bracket in self._brackets:
            first = bracket["rounds"][0]
            first[:] = [entry for entry in first if self.trials[entry["id"]].status != "FAILED"]
        response = super().populate_space(trial_id)
        if response["status"] == "STOPPED" and waiting:
            return _to_its_end(waiting[0])
        return response

    def needed(self) -> set[str]:
        names = super().needed()
        ranked = [trial.name for trial in sorted(self.completed(), key=lambda trial: trial.rank)]
        for bracket in self._brackets:
            for number, (before, after) in enumerate(itertools.pairwise(bracket["rounds"]), 1):
                promoted = {entry["past_id"] for entry in after}
                waiting = {entry["id"] for entry in before} - promoted
                places = self._get_size(bracket["bracket_num"], number) - len(promoted)
                names.update([name for name in ranked if name in waiting][:places])
        return names

    def _is_unfinished(self, trial: Trial) -> bool:
        parents = {self._typed(each).parent for each in self.trials.values()}
        return trial.epochs.stop < VALIDATIONS and trial.name not in parents


class BayesianOracle(BracketOracle, BayesianHyperbandOracle):
    pass


def _to_its_end(trial: Trial) -> Json:
    promotion = {
        "tuner/trial_id": trial.name,
        "tuner/initial_epoch": trial.epochs.stop,
        "tuner/epochs": VALIDATIONS,
    }
    return {"status": "RUNNING", "values": {**trial.values, **promotion}}
