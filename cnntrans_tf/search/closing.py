"""The end of a search: making the finalist, and confirming it against the baseline."""

import dataclasses
from typing import Any

from cnntrans_tf.data.table import Row
from cnntrans_tf.errors import InputError
from cnntrans_tf.model.trained_model import TrainedModel
from cnntrans_tf.recipe import VALIDATIONS
from cnntrans_tf.records import Features
from cnntrans_tf.runtime.budget import Clock
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.search.blending import add_member, start_mix
from cnntrans_tf.search.confirmation import Answers, Confirmation
from cnntrans_tf.search.finalist import (
    FROZEN,
    Ensemble,
    Member,
    has_time,
    lone_trial,
    refit_seconds,
)
from cnntrans_tf.search.findings import gains
from cnntrans_tf.search.keras_tuner.durable_oracles import Durable, Trial, fact
from cnntrans_tf.search.keras_tuner.trial_runner import TrialRunner
from cnntrans_tf.search.leaderboard import describe
from cnntrans_tf.search.predictions import Predictions
from cnntrans_tf.search.references import Reference
from cnntrans_tf.search.rows import join
from cnntrans_tf.tasks.decision import Decision
from cnntrans_tf.training.data import TrainingData
from cnntrans_tf.training.scoring import held_out_score, predictions_for

_REFIT_SHARE = 0.4  # Of the budget, at most, is set aside for refitting one trial.


@dataclasses.dataclass(frozen=True)
class Finalist:
    """`row` describes it, as on the leaderboard."""

    model: TrainedModel
    row: Row
    answers: Answers


@dataclasses.dataclass(frozen=True)
class Closing:
    """With a `frozen` default, the finalist is a blend. Without one, it is the best trial."""

    runner: TrialRunner
    oracle: Durable
    baseline: Reference
    frozen: Reference | None
    data: TrainingData
    wanted: Decision
    clock: Clock
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)  # For the model's record.
    _joins: dict[str, bool] = dataclasses.field(default_factory=dict)

    def seconds(self) -> float:
        """The time to set aside: for building each nominee again, scoring and refitting it."""
        features, total = self.runner.features, 0.0
        held = len(features["validation"])
        for trial in self.oracle.nominees():
            scoring = fact(trial, "scoring_seconds") * (3 + len(features.get("test", ())) / held)
            total += scoring + 2 * max(fact(t, "build_seconds") for t in self._like(trial))
            if self._would_join(trial):
                refit = refit_seconds(trial, len(self.data.train), VALIDATIONS)
                plans = [refit, 2 * refit] if self.runner.can_average(trial) else [refit]
                total += max(filter(self._can_spare, plans), default=0)
        return total

    def close(self) -> tuple[dict[str, Any], dict[str, TrainedModel]]:
        """What the summary says of the end, and the models `baseline` and `finalist`."""
        if self.oracle.best() is None:
            log.warning("No trial finished. See the budget and the space.")
        finalist, findings = self._blend(self.frozen) if self.frozen else (self._best_trial(), {})
        if self._is_slow(self.baseline.row) and (not finalist or self._is_slow(finalist.row)):
            most, trials = self.runner.assignment.max_latency or 0, self.oracle.trials.values()
            times = [self.baseline.row["latency"], *(fact(trial, "latency") for trial in trials)]
            times += [finalist.row["latency"]] if finalist else []
            check_latency(
                min(s for s in times if s and s > most), most, "The fastest that missed it"
            )
        models, row, is_won = {"baseline": self.baseline.model}, self.baseline.row, False
        if finalist:
            facts = {**finalist.model.manifest.training, **self.settings}
            finalist = dataclasses.replace(finalist, model=finalist.model.updated(training=facts))
        if finalist and (is_won := self._wins(finalist.row, finalist.answers)):
            if self._is_slow(row):
                log.warning(
                    "The baseline is too slow for --max-latency, so the best trial is kept."
                )
            models["finalist"] = self._tested(finalist.model, self.runner.features)
            row = finalist.row
        else:
            models["baseline"] = self._tested(self.baseline.model, self.baseline.features)
            models |= {"finalist": finalist.model} if finalist else {}
        confirmation = finalist and self._confirmation.compare(finalist.answers)
        findings = {"blend": [], "gains": [], **findings, "confirmation": confirmation}
        return {**findings, "best": {**row, "is_baseline": not is_won}}, models

    def _can_spare(self, seconds: float) -> bool:
        return seconds < _REFIT_SHARE * self.clock.budget and has_time(seconds, self.clock)

    def _would_join(self, trial: Trial) -> bool:
        """Whether it adds to the frozen default. One that does not will need no refit."""
        if self.frozen is None or self.frozen.predictions is None:
            return False
        if trial.trial_id not in self._joins:
            rows = join(self.runner.features["train"], self.runner.features["validation"])
            mix = start_mix(FROZEN, self.frozen.predictions, rows)
            is_tuned = bool(self._row(trial)["options"].get("fine_tune"))
            blend = add_member(mix, "trial", self.runner.predictions(trial), rows, is_tuned)
            self._joins[trial.trial_id] = blend is not mix
        return self._joins[trial.trial_id]

    def _best_trial(self) -> Finalist | None:
        if (best := self.oracle.best()) is None:
            return None
        row = self._row(best)
        model = lone_trial(self.runner, best, row, self.wanted, self.data.seen.get("validation"))
        # Predicted afresh, since a version 1 folder holds no predictions of its trials.
        predictions = Predictions.of(model.head, self.runner.features, None)
        labels = model.decision.choose(predictions.on(self.runner.features["confirmation"]))
        return Finalist(model, row, Answers(labels, predictions))

    def _blend(self, frozen: Reference) -> tuple[Finalist | None, dict[str, Any]]:
        """The blend, or the frozen default where that is all of it or is confirmed in its place."""
        runner, features = self.runner, self.runner.features
        nominees = [
            Member(self._row(trial), runner.load_model(trial), runner.predictions(trial), trial)
            for trial in self.oracle.nominees()
        ]
        ensemble = Ensemble(runner, frozen, nominees, self.wanted)
        findings = {"gains": gains(self.baseline, frozen, ensemble)}
        alone = None
        if frozen is not self.baseline:
            alone = Finalist(frozen.model, {"trial": None, **frozen.row}, frozen.answers)
        trials = [member for member in ensemble.members if member.trial]
        if not trials:
            return alone, findings
        lead = max(trials, key=lambda member: ensemble.mix.shares[member.name])
        row, answers = {**lead.row, "latency": ensemble.latency}, ensemble.answers()
        rows = join(features["train"], features["confirmation"])
        if "validation" not in self.data.held_out:
            rows = join(rows, features["validation"])
        if self._wins(row, answers):
            ensemble.refit(rows, self.clock)
        elif alone and self._wins(alone.row, alone.answers):
            return alone, findings
        model = ensemble.model(rows, self.data.seen.get("validation"))
        return Finalist(model, row, answers), {**findings, "blend": ensemble.describe()}

    def _wins(self, row: Row, answers: Answers) -> bool:
        """A lone trial must beat the baseline. A blend with the default need only be no worse."""
        if self._is_slow(row) or self._is_slow(self.baseline.row):
            return not self._is_slow(row)
        check = self._confirmation
        return not check.is_worse(answers) if self.frozen else check.is_better(answers)

    def _is_slow(self, row: Row) -> bool:
        most = self.runner.assignment.max_latency
        return bool(most and row["latency"] > most)

    @property
    def _confirmation(self) -> Confirmation:
        rows = self.runner.features["confirmation"]
        return Confirmation(rows, self.wanted.metric, self.baseline.answers)

    def _tested(self, model: TrainedModel, features: dict[str, Features]) -> TrainedModel:
        if "test" not in features:
            return model
        held = predictions_for(model.head, features["test"], "test", self.data.seen["test"])
        score = held_out_score(held, model.decision)
        return model.updated(scores={**model.manifest.scores, "test": score})

    def _row(self, trial: Trial) -> Row:
        return describe(trial, self.oracle.trials, self.runner.assignment.space)

    def _like(self, trial: Trial) -> list[Trial]:
        """Those of its kind. It may itself have found its model ready."""
        kind = self.runner.assignment.space.kind
        own = kind(trial.hyperparameters.values)
        return [t for t in self.oracle.completed() if kind(t.hyperparameters.values) == own]


def check_latency(seconds: float, most: float, what: str) -> None:
    if seconds > most:
        raise InputError(
            f"No model that was tried answers within {1000 * most:g} ms. {what} takes "
            f"{1000 * seconds:.1f} ms. Raise --max-latency, or use fewer --layers, a smaller "
            "--backbone or --baseline ngrams."
        )
