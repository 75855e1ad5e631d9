"""The oracles of an unattended search: they keep to what is affordable, and survive a kill."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras_tuner
from keras_tuner.src.engine.trial import Trial

from cnntrans_tf.recipe import VALIDATIONS
from cnntrans_tf.search.keras_tuner.oracle import TrialValues
from cnntrans_tf.search.space import KINDS, Space
from cnntrans_tf.storage.atomic import write_json

OBJECTIVE = "val_calibrated_brier"
PROJECT = "trials"
_DRAWS = 40
_MAX_STARTS = 3


class Durable(keras_tuner.Oracle):
    """Goes before an oracle's class, to add to it.

    Attributes:
        load: A trial's estimated cost over the most that one may have.
        rows: How many a trial trains on.
        closing: Once it says so of a leader, that trial is run to its end next.
    """

    trials: dict[str, Trial]
    ongoing_trials: dict[str, Trial]
    _retry_queue: list[str]
    space: Space
    rows: int
    load: Callable[[TrialValues], float]
    closing: Callable[[Trial], bool]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._starts: dict[str, int] = {}

    def allows(self, values: TrialValues) -> bool:
        return self.load(values) <= 1

    def completed(self) -> list[Trial]:
        return [trial for trial in self.trials.values() if trial.status == "COMPLETED"]

    def best(self) -> Trial | None:
        return min(self.completed(), key=lambda t: (t.score, int(t.trial_id)), default=None)

    def leaders(self) -> list[Trial]:
        """The best of each kind of head, in the order of `KINDS`."""
        return self._first_of_each_kind(lambda trial: trial.score)

    def nominees(self) -> list[Trial]:
        """The leaders, but that one which stopped midway gives way to the best that did not."""
        return self._first_of_each_kind(lambda trial: (is_midway(trial, self.space), trial.score))

    def _first_of_each_kind(self, key: Callable[[Trial], Any]) -> list[Trial]:
        ranked = sorted(self.completed(), key=lambda t: (key(t), int(t.trial_id)), reverse=True)
        best = {self.space.kind(trial.hyperparameters.values): trial for trial in ranked}
        return [best[kind] for kind in KINDS if kind in best]

    def prune_checkpoints(self) -> None:
        needed = self.needed()
        for path in Path(self._project_dir).glob("trial_*/checkpoint*"):
            if path.parent.name.removeprefix("trial_") not in needed:
                path.unlink(missing_ok=True)

    def needed(self) -> set[str]:
        """The trials whose checkpoints may still be read."""
        running = [trial for trial in self.trials.values() if trial.status == "RUNNING"]
        parents = {trial.hyperparameters.values.get("tuner/trial_id") for trial in running}
        kept = [*running, *self.leaders(), *self.nominees()]
        return parents - {None} | {trial.trial_id for trial in kept}

    def _random_values(self) -> TrialValues | None:
        """The first affordable draw, or else the cheapest."""
        drawn: list[TrialValues] = []
        while len(drawn) < _DRAWS and (values := super()._random_values()):
            if self.allows(values):
                return values
            drawn.append(values)
        exhausted = any(self.allows(t.hyperparameters.values) for t in self.trials.values())
        return None if exhausted else min(drawn, key=self.load, default=None)

    def create_trial(self, tuner_id: str) -> Trial:
        trial = super().create_trial(tuner_id)
        if trial.status == "RUNNING":
            self._starts[trial.trial_id] = self._starts.get(trial.trial_id, 0) + 1
            self.save()
        return trial

    def open(self, folder: Path, hypermodel: keras_tuner.HyperModel) -> None:
        """Goes on from the state in `folder`, or starts one there."""
        self._set_project_dir(str(folder), PROJECT)
        if Path(self._get_oracle_fname()).exists():
            self.reload()
        else:
            hypermodel.declare_hyperparameters(space := self.get_space())
            self.update_space(space)
        self.save()

    def take_back(self, worker: str, by_hand: bool = False) -> Trial | None:
        """Queues a worker's trial again. A stop `by_hand` is not the trial's fault."""
        if trial := self.ongoing_trials.pop(worker, None):
            if by_hand:
                self._starts.pop(trial.trial_id, None)
            self._requeue(trial)
            self.save()
        return trial

    def get_state(self) -> dict[str, Any]:
        return {**super().get_state(), "starts": self._starts}

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self._starts = state["starts"]

    def save(self) -> None:
        write_json(Path(self._get_oracle_fname()), self.get_state())

    def _save_trial(self, trial: Trial) -> None:
        write_json(Path(self._get_trial_dir(trial.trial_id), "trial.json"), trial.get_state())

    def reload(self) -> None:
        """A kill may have come between any two of KerasTuner's writes."""
        super().reload()
        self.trials = {name: self.trials[name] for name in self.start_order}
        self._retry_queue, self.ongoing_trials = [], {}
        for trial in self.trials.values():
            self._requeue(trial)

    def _requeue(self, trial: Trial) -> None:
        name = trial.trial_id
        if trial.status == "RUNNING" and self._starts.get(name, 0) >= _MAX_STARTS:
            trial.status = "FAILED"
            trial.message = f"The process died {_MAX_STARTS} times, perhaps out of memory."
            self._save_trial(trial)
        if trial.status == "RUNNING":
            trial.metrics = type(trial.metrics)()
            self._retry_queue.append(name)
        elif name not in self.end_order:
            self.end_order.append(name)


class DurableBrackets(Durable):
    """What Hyperband's brackets need besides."""

    def populate_space(self, trial_id: str) -> dict[str, Any]:
        waiting = sorted(filter(self.unfinished, self.leaders()), key=self._urgency)
        if best := next(filter(self.closing, waiting), None):
            return self._finish(best)
        # A failed trial gives its place up, since a round that is short promotes too few.
        for bracket in self._brackets:
            first = bracket["rounds"][0]
            first[:] = [entry for entry in first if self.trials[entry["id"]].status != "FAILED"]
        response = super().populate_space(trial_id)
        if response["status"] == "STOPPED" and waiting:
            return self._finish(waiting[0])
        return response

    def _urgency(self, trial: Trial) -> tuple[bool, float]:
        """A tuned leader goes first, since it has most to gain from the rest of its run."""
        return self.space.kind(trial.hyperparameters.values) != "tokens", trial.score

    def unfinished(self, trial: Trial) -> bool:
        children = {t.hyperparameters.values.get("tuner/trial_id") for t in self.trials.values()}
        return (
            trial.hyperparameters["tuner/epochs"] < VALIDATIONS and trial.trial_id not in children
        )

    def needed(self) -> set[str]:
        names = super().needed()
        for bracket in self._brackets:
            rounds = bracket["rounds"]
            for number in range(1, len(rounds)):
                promoted = {entry["past_id"] for entry in rounds[number]}
                before = {entry["id"] for entry in rounds[number - 1]} - promoted
                waiting = [trial for trial in self.completed() if trial.trial_id in before]
                places = self._get_size(bracket["bracket_num"], number) - len(promoted)
                names |= {t.trial_id for t in sorted(waiting, key=lambda t: t.score)[:places]}
        return names

    def _finish(self, trial: Trial) -> dict[str, Any]:
        values = trial.hyperparameters.values
        promotion = {
            "tuner/trial_id": trial.trial_id,
            "tuner/initial_epoch": values["tuner/epochs"],
            "tuner/epochs": VALIDATIONS,
        }
        return {"status": "RUNNING", "values": {**values, **promotion}}


def is_midway(trial: Trial, space: Space) -> bool:
    """Whether it is a token head that stopped before its learning rate had fallen.

    Its lean towards one class or another still swings from step to step. So its score is partly
    luck, and the same run on other rows would end with a lean that nothing has checked.
    """
    if space.kind(trial.hyperparameters.values) != "tokens":
        return False
    return fact(trial, "kept_epoch") < VALIDATIONS


def fact(trial: Trial, name: str) -> Any:
    """Something that was recorded of a trial, or None."""
    return float(trial.metrics.get_last_value(name)) if trial.metrics.exists(name) else None
