"""The end of a search: blending its best models, and confirming that against the baseline."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence

import keras
import msgspec
import numpy as np

from cnntrans_tf.catalogue.registry import DEFAULT_HEAD, find_head
from cnntrans_tf.ensemble.blending import Mixture, earned_share, fit_blend
from cnntrans_tf.errors import InputError, option
from cnntrans_tf.metrics.scores import HeldOutScores
from cnntrans_tf.model.config import TrainingConfig
from cnntrans_tf.model.trained_model import TrainedModel
from cnntrans_tf.recipe import VALIDATIONS
from cnntrans_tf.records.features import Features
from cnntrans_tf.runtime.budget import Clock
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.search.oracles import SearchOracle
from cnntrans_tf.search.ranking import Answers, Confirmation, Ranking
from cnntrans_tf.search.references import Reference
from cnntrans_tf.search.rows import SearchFeatures
from cnntrans_tf.search.summary import Best, Entry, Gain, leaderboard
from cnntrans_tf.search.trial import Trial
from cnntrans_tf.search.trial_runner import TrialRunner
from cnntrans_tf.tasks.decision import Decision
from cnntrans_tf.training.candidate import Candidate
from cnntrans_tf.training.data import TrainingData
from cnntrans_tf.training.record import BlendMember, TrainingRecord
from cnntrans_tf.training.scope import scope_of
from cnntrans_tf.training.scoring import decide, held_out_score, predictions_for, scale_logits

_OVERRUN = 0.04  # Of the budget, which a refit may take beyond it.
# The odds against a trial that reads the same frozen features as the default head, and is the
# best of many on the same rows. A tuned one has seen something new.
_FROZEN_TRIAL_COST = 20.0


@dataclasses.dataclass(frozen=True)
class Finalist:
    """A model that may take the baseline's place.

    One that `has_default` head in it need only be no worse. Any other must be better.
    """

    entry: Entry
    answers: Answers
    has_default: bool
    make_model: Callable[[bool], TrainedModel]  # From whether it has won.


@dataclasses.dataclass(frozen=True)
class Selection:
    """The model that the search ends with is the `finalist`, unless `best.is_baseline`."""

    best: Best
    baseline: TrainedModel
    finalist: TrainedModel | None
    confirmation: Confirmation | None
    gains: list[Gain]

    @property
    def winner(self) -> TrainedModel:
        return self.baseline if self.best.is_baseline or not self.finalist else self.finalist


@dataclasses.dataclass(frozen=True)
class FinalSelection:
    """The blend starts from the `defaults`. With none, it is one trial alone."""

    runner: TrialRunner
    oracle: SearchOracle
    baseline: Reference
    defaults: Sequence[Reference]
    data: TrainingData
    config: TrainingConfig
    clock: Clock
    _joins: dict[str, bool] = dataclasses.field(default_factory=dict)

    def seconds(self) -> float:
        """The time to set aside: for building each nominee again, scoring and refitting it."""
        parts = self.runner.context.rows.parts
        passes = 3 + len(parts.get("test", ())) / len(parts["validation"])
        kind = self.runner.space.kind
        total = 0.0
        for trial in self.oracle.nominees():
            # It may itself have found its model ready.
            alike = [t for t in self.oracle.completed() if kind(t.values) == kind(trial.values)]
            total += 2 * max(each.result.build_seconds for each in alike)
            total += passes * trial.result.scoring_seconds
            if self.runner.space.preset.refit_share and self._would_join(trial):
                once = trial.refit_seconds(len(self.data.train), VALIDATIONS)
                runs = [once, 2 * once] if self.runner.can_average(trial) else [once]
                total += max(filter(self._can_spare, runs), default=0)
        return total

    def select(self) -> Selection:
        if not self.oracle.completed():
            log.warning("No trial finished. See the budget and the space.")
        mixture, latency = self._quick_blend()
        finalists = [*self._blended(mixture, latency), *self._unblended()]
        self._check_latency(finalists)
        winner = next(filter(self._wins, finalists), None)
        finalist = winner or next(iter(finalists), None)
        baseline = self.baseline.model
        model = None
        if finalist:
            model = finalist.make_model(finalist is winner)
            model = model.updated(training=self.config.recorded(model.manifest.training))
        if winner and model:
            model = self._tested(model, self.runner.features)
            if self._is_slow(self.baseline.entry):
                log.warning(
                    f"The baseline is too slow for {option('max_latency')}, so the best trial is "
                    "kept."
                )
        else:
            baseline = self._tested(baseline, self.baseline.features)
        entry = winner.entry if winner else self.baseline.entry
        best = Best(**msgspec.structs.asdict(entry), is_baseline=winner is None)
        confirmation = self._confirm(finalist) if finalist else None
        return Selection(best, baseline, model, confirmation, self._gains(mixture, latency))

    def candidates(self) -> list[Candidate]:
        """For the blend: the defaults, and then the best trial of each kind."""
        pool = [default.candidate() for default in self.defaults]
        for name, trial in self._trials.items():
            head = self.runner.load_model(trial)
            pool.append(Candidate(name, head, self.runner.predictions(trial), self._cost(trial)))
        return pool

    @property
    def _ranked(self) -> Features:
        return self.runner.features.part("train", "validation")

    @functools.cached_property
    def _trials(self) -> dict[str, Trial]:
        return {f"trial {trial.number}": trial for trial in self.oracle.nominees()}

    def _entry(self, member: Candidate) -> Entry:
        if member.name not in self._trials:
            return self.defaults[0].entry
        entries = leaderboard(self.oracle.ended(), self.runner.space)
        return next(entry for entry in entries if entry.trial == self._trials[member.name].number)

    def _cost(self, trial: Trial) -> float:
        is_tuned = self.runner.space.configuration(trial.values)[1]["fine_tune"]
        return 0.0 if is_tuned else _FROZEN_TRIAL_COST

    def _would_join(self, trial: Trial) -> bool:
        """Whether it adds to the defaults. One that does not will need no refit."""
        if trial.name not in self._joins:
            own = self.runner.predictions(trial)
            theirs = (default.candidate().predictions for default in self.defaults)
            shares = (earned_share(each, own, self._cost(trial), self._ranked) for each in theirs)
            self._joins[trial.name] = all(shares)
        return self._joins[trial.name]

    def _can_spare(self, seconds: float) -> bool:
        most = self.runner.space.preset.refit_share * self.clock.budget
        return seconds < most and self._has_time(seconds)

    def _has_time(self, seconds: float) -> bool:
        return seconds <= self.clock.left + _OVERRUN * self.clock.budget

    def _quick_blend(self) -> tuple[Mixture | None, float | None]:
        """With its latency. While it is too slow, it loses its least member."""
        pool = self.candidates()
        while pool:
            mixture = fit_blend(pool, self._ranked)
            latency = self._entry(mixture.members[0]).latency if len(mixture.members) == 1 else None
            latency = latency or self.runner.stopwatch.of_head(mixture.head())
            if latency <= (self.runner.context.max_latency or math.inf) or len(pool) == 1:
                return mixture, latency
            least = mixture.members[int(mixture.shares.argmin())]
            pool = [member for member in pool if member is not least]
        return None, None

    def _blended(self, mixture: Mixture | None, latency: float | None) -> Iterator[Finalist]:
        """The blend, if it has a trial in it. It goes under the entry of its weightiest."""
        if mixture is None:
            return
        members = [mixture.members[place] for place in np.argsort(-mixture.shares, kind="stable")]
        trials = [member for member in members if member.name in self._trials]
        if not trials:
            return
        # The rule is tuned on the first member's rows. A default has far more than a trial.
        first = fit_blend(mixture.members[:1], self._ranked).held_out.among(self._ranked.known())
        wanted = self.config.decision(self.data.train, self.data.classes)
        decision = decide(wanted, self.runner.features.part("train"), first)

        def make_model(has_won: bool) -> TrainedModel:
            return self._model(mixture, self._refit(trials) if has_won else {}, decision)

        entry = self._entry(trials[0]).updated(latency=latency)
        answers = Answers.of(mixture.held_out, decision, self.runner.features)
        yield Finalist(entry, answers, len(trials) < len(members), make_model)

    def _unblended(self) -> Iterator[Finalist]:
        for default in self.defaults:
            if default is not self.baseline:
                make_model = functools.partial(lambda model, _: model, default.model)
                yield Finalist(default.entry, default.answers, True, make_model)

    @property
    def _all_rows(self) -> Features:
        """Those that a model may be fitted to again. The user's own validation rows stay out."""
        own = [] if "validation" in self.data.held_out else ["validation"]
        return self.runner.features.part("train", "confirmation", *own)

    def _refit(self, members: Sequence[Candidate]) -> dict[str, keras.Model]:
        """Each finished trial again on all rows, in turn, while time lasts."""
        heads = {}
        rows = self._all_rows
        for member in members if self.runner.space.preset.refit_share else ():
            trial = self._trials[member.name]
            if self.runner.space.is_midway(trial):
                continue
            if not self._has_time(trial.refit_seconds(len(rows), trial.result.kept_epoch)):
                log.info("There is no time to fit %s again on all rows.", member.name)
                continue
            log.info("Fitting %s again, on all %d rows.", member.name, len(rows))
            if head := self.runner.refit(trial, rows, self._has_time):
                heads[member.name] = head
        return heads

    def _model(
        self, mixture: Mixture, refits: Mapping[str, keras.Model], decision: Decision
    ) -> TrainedModel:
        features = self.runner.features
        members = [dataclasses.replace(m, head=refits.get(m.name, m.head)) for m in mixture.members]
        entries = list(map(self._entry, members))
        rows = self._all_rows if refits or self.defaults else features.part("train")
        record = TrainingRecord(
            rows=len(rows), seconds=sum(entry.seconds for entry in entries), seed=self.runner.seed
        )
        head = members[0].head
        if len(members) > 1 or not scale_logits(head, rows.task, mixture.weights[0]):
            head = dataclasses.replace(mixture, members=tuple(members)).head()
        if len(members) == 1:
            name = entries[0].head
            recipe = find_head(name).recipe("default", entries[0].options)
            record = record.updated(trial=entries[0].trial, recipe=dataclasses.asdict(recipe))
        else:
            name = DEFAULT_HEAD
            shares = mixture.shares.tolist()
            blend = [
                BlendMember(m.name, entry.trial, entry.head, entry.options, share, m.name in refits)
                for m, entry, share in zip(members, entries, shares, strict=True)
            ]
            record = record.updated(members=[e.head for e in entries], shares=shares, blend=blend)
        held = mixture.held_out.among(features.part("validation"))
        held = dataclasses.replace(held, seen=self.data.seen.get("validation"))
        modules = (find_head(entry.head).module for entry in entries)
        scope, _ = scope_of(rows, mixture.held_out, decision)
        return TrainedModel.from_head(head, rows).updated(
            head=name,
            head_module=next(filter(None, modules), None),
            training=record,
            scores=HeldOutScores(validation=held_out_score(held, decision, True), test=None),
            decision=decision,
            scope=scope,
        )

    def _confirm(self, finalist: Finalist) -> Confirmation:
        rows = self.runner.features.part("confirmation")
        metric = self.config.decision(self.data.train, self.data.classes).metric
        return Confirmation.of(rows, metric, finalist.answers, self.baseline.answers)

    def _wins(self, finalist: Finalist) -> bool:
        if self._is_slow(finalist.entry) or self._is_slow(self.baseline.entry):
            return not self._is_slow(finalist.entry)
        check = self._confirm(finalist)
        return not check.is_worse if finalist.has_default else check.is_better

    def _is_slow(self, entry: Entry) -> bool:
        return (entry.latency or 0) > (self.runner.context.max_latency or math.inf)

    def _check_latency(self, finalists: Sequence[Finalist]) -> None:
        entries = [self.baseline.entry, *(finalist.entry for finalist in finalists)]
        if all(map(self._is_slow, entries)):
            entries += filter(self._is_slow, leaderboard(self.oracle.ended(), self.runner.space))
            fastest = min(entry.latency or math.inf for entry in entries)
            check_latency(fastest, self.runner.context.max_latency, "The fastest that missed it")

    def _tested(self, model: TrainedModel, features: SearchFeatures) -> TrainedModel:
        if "test" not in self.data.held_out:
            return model
        rows = features.part("test")
        held = predictions_for(model.head.model, rows, "test", self.data.seen["test"])
        score = held_out_score(held, model.decision)
        return model.updated(scores={**model.manifest.scores, "test": score})

    def _gains(self, mixture: Mixture | None, latency: float | None) -> list[Gain]:
        ranking = Ranking(self.runner.features)
        first = self.baseline.entry
        own = self.baseline.answers.predictions
        gains = [
            Gain(
                "the baseline",
                first.accuracy,
                ranking.score(own) if own else first.brier,
                first.latency,
            )
        ]
        members = mixture.members if mixture else ()
        for count, member in enumerate(members, 1):
            entry = self._entry(member)
            if entry is first:
                continue
            choice = f"the default head on {entry.backbone}"
            if member.name in self._trials:
                choice = f"with {member.name}: {entry.model}"
            held = fit_blend(members[:count], self._ranked).held_out
            time = latency if count == len(members) else entry.latency if count == 1 else None
            gains.append(Gain(choice, ranking.accuracy(held), ranking.score(held), time))
        return gains


def check_latency(seconds: float, most: float | None, what: str) -> None:
    if most and seconds > most:
        raise InputError(
            f"No model that was tried answers within {1000 * most:g} ms. {what} takes "
            f"{1000 * seconds:.1f} ms. Raise {option('max_latency')}, or use fewer "
            f"{option('layers')}, a smaller {option('backbone')} or "
            f"{option('baseline', 'ngrams')}."
        )
