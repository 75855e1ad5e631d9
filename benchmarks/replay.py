"""A search with the real oracles, schedule and blend, whose trials are read from a table."""

import collections
import functools
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import keras
import numpy as np
from trial_table import STOPS, TrialTable

from cnntrans_tf.backbone.files import Json
from cnntrans_tf.ensemble.blending import fit_blend
from cnntrans_tf.model.config import TrainingConfig
from cnntrans_tf.model.training_run import train_model
from cnntrans_tf.runtime.budget import Clock
from cnntrans_tf.search.bayesian_hyperband import BayesianHyperbandOracle
from cnntrans_tf.search.cost_limit import CostLimit
from cnntrans_tf.search.final_selection import FinalSelection
from cnntrans_tf.search.guided_oracle import oracle_class
from cnntrans_tf.search.oracles import SearchOracle
from cnntrans_tf.search.ranking import Answers, Ranking
from cnntrans_tf.search.references import Reference
from cnntrans_tf.search.schedule import Schedule
from cnntrans_tf.search.summary import Entry
from cnntrans_tf.search.trial import Trial, TrialResult, TrialValues
from cnntrans_tf.search.trial_runner import KEPT_MODELS, TrialRunner
from cnntrans_tf.training.candidate import HeldOut
from cnntrans_tf.training.data import TrainingData


class Outcome(NamedTuple):
    """The final blend's scores on rows that took no part, and the number of trials."""

    accuracy: float
    brier: float
    trials: int


class StoppedClock(Clock):
    spent = 0.0


class ReplayedSelection(FinalSelection):
    """It works out only once, for all seeds, whether a recorded trial adds to the default."""

    def _would_join(self, trial: Trial) -> bool:
        name = self.runner.span(trial).name
        if name not in self.runner.joins:
            self.runner.joins[name] = super()._would_join(trial)
        return self.runner.joins[name]


class Replay(TrialRunner):
    """The time for a final refit is set aside, but what the refit would gain is not known."""

    def __init__(self, table: TrialTable) -> None:
        super().__init__(table.runner.context, table.runner.features)
        self.table = table
        self.runs = [table.spans(number) for number in range(len(table.configurations))]
        self._numbers = {frozenset(v.items()): n for n, v in enumerate(table.configurations)}
        self.default = self._default()
        ranking = Ranking(self.features, self.default.answers.predictions)
        spans = [span for run in self.runs for span in run if not span.result.failure]
        self._predictions = {span.name: table.runner.predictions(span) for span in spans}
        self._briers = {name: ranking.score(held) for name, held in self._predictions.items()}
        # Some were recorded with their step traced already.
        starts = sorted((run[0] for run in self.runs), key=lambda span: span.result.setup_seconds)
        self._untraced = {self.space.structure(span.values): span.result for span in starts}
        self._traced: collections.deque[str] = collections.deque(maxlen=KEPT_MODELS)
        self._seconds: dict[str, float] = {}
        self.joins: dict[str, bool] = {}
        self._blends: dict[tuple[str, ...], tuple[float, float]] = {}

    def search(self, tuner: str, budget: float, seed: int) -> Outcome:
        rows = len(self.context.rows.train)
        cost = functools.partial(self._relative_cost, self.table.limit(budget))
        oracle = oracle_class(tuner, self.space)(self.space, rows, cost, seed)
        oracle.populate_space = functools.partial(self._nearest, oracle, oracle.populate_space)
        # Writing its state would take most of a replay's time.
        oracle.save = oracle._save_trial = lambda *_: None
        oracle._record = oracle._results.__setitem__
        clock = StoppedClock(budget)
        default = self.default
        data = self.table.data
        final = ReplayedSelection(self, oracle, default, [default], data, TrainingConfig(), clock)
        schedule = Schedule(oracle, clock, final.seconds, lambda _, result: result, lambda _: None)
        self._traced.clear()
        with tempfile.TemporaryDirectory() as folder:
            oracle.open(Path(folder))
            while trial := schedule.begin("here"):
                result = self.run(trial, budget)
                if result.seconds > schedule.left:  # The table has no trial that was cut short.
                    break
                clock.spent += result.seconds
                schedule.end("here", result)
        nominees = tuple(self.span(trial).name for trial in oracle.nominees())
        if nominees not in self._blends:
            self._blends[nominees] = self._blend_scores(final)
        return Outcome(*self._blends[nominees], len(oracle.ended()))

    def run(self, trial: Trial, seconds: float) -> TrialResult:
        last = self.span(trial)
        result = last.result.updated(brier=self._briers.get(last.name))
        if not result.steps:  # It has failed, or is solved anew at each stop.
            return result
        run = self.runs[self._number(trial.values)]
        structure = self.space.structure(trial.values)
        start = self._untraced[structure]
        if structure in self._traced:
            self._traced.remove(structure)
            start = run[-1].result
        self._traced.append(structure)
        done = [span.result for span in run if span.epochs.start in trial.epochs]
        training = sum(r.seconds - r.setup_seconds - 2 * r.scoring_seconds for r in done)
        return result.updated(
            seconds=start.setup_seconds + training + 2 * result.scoring_seconds,
            setup_seconds=start.setup_seconds,
            build_seconds=start.build_seconds,
        )

    def predictions(self, trial: Trial) -> HeldOut:
        return self._predictions[self.span(trial).name]

    def load_model(self, trial: Trial) -> keras.Model:
        """The blend is never served, so any head will do."""
        return self.default.model.head.model

    def _relative_cost(self, limit: CostLimit, values: TrialValues) -> float:
        structure = self.space.structure(values)
        if structure not in self._seconds:
            self._seconds[structure] = limit.relative_cost(values) * limit.seconds
        return self._seconds[structure] / limit.seconds

    def _default(self) -> Reference:
        context = self.context
        parts = context.rows.parts
        data = TrainingData(parts["train"], parts["validation"], None, context.rows.classes)
        run = train_model(data, TrainingConfig(), context.backbone.config, context.runtime)
        answers = Answers(np.empty(0), self.features.predict(run.fitted.head, run.fitted.held_out))
        return Reference(run.model, Entry(head="auto", options={}), answers, self.features)

    def _nearest(self, oracle: SearchOracle, propose: Callable[[str], Json], name: str) -> Json:
        """A new proposal becomes the most similar one of that head which is left in the table."""
        response = propose(name)
        values = response["values"]
        if response["status"] != "RUNNING" or "tuner/trial_id" in values:
            return response
        tried = [_own(trial.hyperparameters.values) for trial in oracle.trials.values()]
        encode = functools.partial(BayesianHyperbandOracle._encode, oracle, epochs=1)
        wanted = np.array(encode(values))

        def distance(other: TrialValues) -> tuple[bool, bool, float]:
            return not oracle.allows(other), other in tried, np.abs(encode(other) - wanted).sum()

        alike = [other for other in self.table.configurations if other["head"] == values["head"]]
        span = {key: value for key, value in values.items() if key.startswith("tuner/")}
        return {**response, "values": min(alike, key=distance) | span}

    def _number(self, values: TrialValues) -> int:
        return self._numbers[frozenset(_own(values).items())]

    def span(self, trial: Trial) -> Trial:
        """The recorded one that ends where this does, or that failed before."""
        return self.runs[self._number(trial.values)][: STOPS.index(trial.epochs.stop) + 1][-1]

    def _blend_scores(self, final: FinalSelection) -> tuple[float, float]:
        mixture = fit_blend(final.candidates(), self.features.part("train", "validation"))
        held = mixture.held_out.among(self.features.part("confirmation"))
        task = held.rows.task
        truth = held.rows.indicators()
        accuracy = 100 * task.hits(held.logits, truth).mean()
        return float(accuracy), float(task.selection_loss(held.probabilities, truth).mean())


def _own(values: TrialValues) -> TrialValues:
    return {key: value for key, value in values.items() if not key.startswith("tuner/")}
