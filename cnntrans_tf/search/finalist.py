"""The model that a search ends with: its best trial, or a blend of its best and the default."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from cnntrans_tf.catalogue import DEFAULT_HEAD, find_head
from cnntrans_tf.data.table import Row
from cnntrans_tf.heads import Blend, FineTuned
from cnntrans_tf.heads.inputs import input_names
from cnntrans_tf.model.trained_model import TrainedModel
from cnntrans_tf.records import Features
from cnntrans_tf.runtime.budget import Clock
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.search.blending import Mix, add_member, start_mix
from cnntrans_tf.search.confirmation import Answers
from cnntrans_tf.search.keras_tuner.durable_oracles import Trial, fact, is_midway
from cnntrans_tf.search.keras_tuner.trial_runner import TrialRunner
from cnntrans_tf.search.predictions import Predictions
from cnntrans_tf.search.references import Reference
from cnntrans_tf.search.rows import join
from cnntrans_tf.search.schedule import run_seconds
from cnntrans_tf.tasks.decision import Decision
from cnntrans_tf.training import calibrate
from cnntrans_tf.training.result import HeldOut
from cnntrans_tf.training.scoring import decide, held_out_score, predictions_for

FROZEN = "frozen default"
_OVERRUN = 0.04  # Of the budget, which a refit may take beyond it.


@dataclasses.dataclass
class Member:
    """A trial, or the frozen default, which has none. `row` is as on the leaderboard."""

    row: Row
    head: keras.Model
    predictions: Predictions
    trial: Trial | None = None
    refitted: bool = False

    @property
    def name(self) -> str:
        return f"trial {self.row['trial']}" if self.trial else FROZEN


def lone_trial(
    runner: TrialRunner, trial: Trial, row: Row, wanted: Decision, seen: np.ndarray | None
) -> TrainedModel:
    """One trial, calibrated on the validation rows."""
    train, validation = runner.features["train"], runner.features["validation"]
    facts = {
        "rows": len(train),
        "seconds": row["seconds"],
        "recipe": dataclasses.asdict(runner.hypermodel.plan(trial.hyperparameters.values)[1]),
        "seed": runner.hypermodel.seed,
        "trial": row["trial"],
    }
    calibrate(head := runner.load_model(trial), validation)
    model = TrainedModel.from_head(head, train)
    held = predictions_for(model.head, validation, seen=seen)
    decision = decide(wanted, train, held)
    scores = {"validation": held_out_score(held, decision, True), "test": None}
    return model.updated(training=facts, scores=scores, decision=decision)


class Ensemble:
    """The frozen default with those of the `trials` that add to it, within the limit on latency.

    Attributes:
        stages: The mix after each member has joined. The last is the whole.
        latency: The whole's, in seconds.
    """

    def __init__(
        self, runner: TrialRunner, frozen: Reference, trials: Sequence[Member], wanted: Decision
    ) -> None:
        assert frozen.predictions is not None
        self.runner, self.features = runner, runner.features
        self._ranked = join(self.features["train"], self.features["validation"])
        # The rule comes from the default's left-out rows, which are far more than a trial has.
        rows = frozen.predictions.among(self._ranked)
        held = HeldOut(rows, frozen.predictions.on(rows), "leave-one-out")
        self.decision = decide(wanted, self.features["train"], held)
        pool = [Member(frozen.row, frozen.model.head, frozen.predictions), *trials]
        while True:
            self._mix(pool)
            alone = self.members[0].row.get("latency") if len(self.members) == 1 else None
            self.latency: float = alone or runner.stopwatch.of_head(self._head())
            if self.latency <= (runner.assignment.max_latency or np.inf) or len(pool) == 1:
                break
            least = min(self.members, key=lambda member: self.mix.shares[member.name])
            pool = [member for member in pool if member is not least]

    @property
    def mix(self) -> Mix:
        return self.stages[-1]

    def answers(self) -> Answers:
        probabilities = self.mix.predictions.on(self.features["confirmation"])
        return Answers(self.decision.choose(probabilities), self.mix.predictions)

    def refit(self, rows: Features, clock: Clock) -> None:
        """Fits each finished trial again on all `rows` while time lasts, the weightiest first."""
        for member in sorted(self.members, key=lambda each: -self.mix.shares[each.name]):
            if member.trial is None or is_midway(member.trial, self.runner.assignment.space):
                continue
            seconds = refit_seconds(member.trial, len(rows), fact(member.trial, "kept_epoch"))
            if not has_time(seconds, clock):
                log.info("There is no time to fit %s again on all rows.", member.name)
                continue
            log.info("Fitting %s again, on all %d rows.", member.name, len(rows))
            if head := self.runner.refit(member.trial, rows, lambda more: has_time(more, clock)):
                member.head, member.refitted = head, True

    def model(self, rows: Features, seen: np.ndarray | None) -> TrainedModel:
        """`rows` are all those that any member may have been fitted to."""
        validation = self.features["validation"]
        held = HeldOut(validation, self.mix.predictions.on(validation), "validation", seen)
        facts = {
            "rows": len(rows),
            "seconds": sum(member.row["seconds"] for member in self.members),
            "seed": self.runner.hypermodel.seed,
            "members": [member.row["head"] for member in self.members],
            "blend": self.describe(),
        }
        modules = (find_head(member.row["head"]).module for member in self.members)
        return TrainedModel.from_head(self._head(), rows).updated(
            head=DEFAULT_HEAD,
            head_module=next(filter(None, modules), None),
            training=facts,
            scores={"validation": held_out_score(held, self.decision, True), "test": None},
            decision=self.decision,
        )

    def describe(self) -> list[dict[str, Any]]:
        return [
            {
                "name": member.name,
                "trial": member.row.get("trial"),
                "head": member.row["head"],
                "options": member.row["options"],
                "share": self.mix.shares[member.name],
                "refitted": member.refitted,
            }
            for member in self.members
        ]

    def _mix(self, pool: Sequence[Member]) -> None:
        first, *others = pool
        self.members, self.stages = (
            [first],
            [start_mix(first.name, first.predictions, self._ranked)],
        )
        for member in others:
            if _clash([*self.members, member]):
                continue
            is_tuned = isinstance(member.head, FineTuned)
            mix = add_member(self.mix, member.name, member.predictions, self._ranked, is_tuned)
            if mix is not self.mix:
                self.members.append(member)
                self.stages.append(mix)

    def _head(self) -> keras.Model:
        spec, heads = self.features["train"].spec, [member.head for member in self.members]
        blend = Blend(spec, [head.head if isinstance(head, FineTuned) else head for head in heads])
        weights = [[self.mix.weights[member.name]] * spec.num_classes for member in self.members]
        blend.get_layer("mix").set_weights([np.array(weights), np.zeros(spec.num_classes)])
        tuned = next((head for head in heads if isinstance(head, FineTuned)), None)
        return tuned.with_head(blend) if tuned else blend


def has_time(seconds: float, clock: Clock) -> bool:
    return seconds <= clock.left + _OVERRUN * clock.budget


def refit_seconds(trial: Trial, rows: int, epochs: float) -> float:
    """An estimate. Solving grows with the square of the rows."""
    growth = rows / fact(trial, "rows")
    if not fact(trial, "steps"):
        return fact(trial, "seconds") * growth**2
    return fact(trial, "build_seconds") + run_seconds(trial, epochs) * growth


def _clash(members: Sequence[Member]) -> bool:
    """A model has one set of tuned layers, and the features that they make replace the frozen."""
    tuned = [member.head for member in members if isinstance(member.head, FineTuned)]
    frozen = [member.head for member in members if not isinstance(member.head, FineTuned)]
    read = {name for head in frozen for name in input_names(head)}
    return len(tuned) > 1 or any(read & set(head.top.features) for head in tuned)
