"""A table of trials that have really run, from which a search can be replayed in no time."""

import dataclasses
import functools
import itertools
import json
import math
import tempfile
from pathlib import Path

import corpora
import msgspec
import numpy as np
from harness import Arguments, resumed

import cnntrans_tf as ct
from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.backbone.config import BackboneConfig
from cnntrans_tf.backbone.feature_names import DEFAULT_FEATURES
from cnntrans_tf.catalogue.entry import Workload
from cnntrans_tf.migrations import SearchRules
from cnntrans_tf.records.extraction import mean_length
from cnntrans_tf.runtime import devices
from cnntrans_tf.runtime.settings import Runtime
from cnntrans_tf.search import default_space
from cnntrans_tf.search.cost_limit import CostLimit
from cnntrans_tf.search.guided_oracle import GuidedOracle
from cnntrans_tf.search.rows import SearchRows
from cnntrans_tf.search.space import Space
from cnntrans_tf.search.trial import Trial, TrialResult, TrialValues, trial_folder
from cnntrans_tf.search.trial_runner import TrialRunner
from cnntrans_tf.search.workers import WorkerContext
from cnntrans_tf.training.data import TrainingData

ROWS = 1000
STOPS = (2, 4, 12)  # The epochs at which Hyperband looks at a run.
LONGEST = 600  # Of the budgets that the table is for, in seconds.
DRAWS = {"tokens": 24, "solved": 6, "trained": 16}


@dataclasses.dataclass
class TrialTable:
    """The rows are a search's, but for its confirmation rows: 1,000 others score the replays."""

    arguments: Arguments
    name: str

    @functools.cached_property
    def folder(self) -> Path:
        return self.arguments.out / "tuner" / self.name

    @functools.cached_property
    def data(self) -> TrainingData:
        return TrainingData(self._rows(0))

    @functools.cached_property
    def runner(self) -> TrialRunner:
        rows = SearchRows.divide(self.data, 0, SearchRules())
        rows = dataclasses.replace(rows, parts=rows.parts | {"confirmation": self._rows(ROWS)})
        backbone = Backbone.open(BackboneConfig(self.arguments.backbone))
        space = Space(None, backbone.shape)
        context = WorkerContext(self.folder, rows, space, backbone, Runtime(), None)
        names = [*DEFAULT_FEATURES, "ids", *_limit(context, math.inf).features()]
        return TrialRunner(context, rows.extract(context.store, names))

    @functools.cached_property
    def speeds(self) -> list[float]:
        """Those of the machine that recorded it, for trained heads and for solved ones."""
        speed = devices.multiplications_per_second
        return resumed(self.folder / "speeds.json", lambda: [speed(False), speed(True)])

    @functools.cached_property
    def configurations(self) -> list[TrialValues]:
        return resumed(self.folder / "configurations.json", self._draw)

    def limit(self, budget: float) -> CostLimit:
        return _limit(self.runner.context, budget)

    def record(self, number: int) -> None:
        resumed(self.folder / f"{number}.json", self._run, number)

    def spans(self, number: int) -> list[Trial]:
        """A configuration's run from each stop to the next."""
        return msgspec.json.decode((self.folder / f"{number}.json").read_text(), type=list[Trial])

    def _rows(self, start: int) -> ct.data.Examples:
        return corpora.sample(corpora.split(self.arguments.data, self.name, "train"), ROWS, start)

    def _draw(self) -> list[TrialValues]:
        """The known good ones, and draws of each kind. Half the tuned ones vary a known one."""
        space = self.runner.space
        rows = len(self.runner.context.rows.train)
        oracle = GuidedOracle(space, rows, self.limit(LONGEST).relative_cost, 0)
        with tempfile.TemporaryDirectory() as folder:
            oracle.open(Path(folder))
        found = [values for kind in DRAWS for values in oracle._known_good(kind)]
        first = found[0]
        depths = [str(layers) for _, layers in space.tunings()]
        for effort in itertools.islice(default_space.tuning_effort(depths, rows), len(depths)):
            known = default_space.known_good_tuning(effort, rows, space.shape[1])[:2]
            found += [values for values in map(oracle._nearest, known) if values not in found]
        random = np.random.default_rng(0)
        for kind, count in DRAWS.items():
            for number in range(count):
                parent = first if kind == "tokens" and number % 2 else {}
                draws = (oracle._draw(random, parent) for _ in itertools.count())
                new = (each for each in draws if each not in found and oracle.allows(each))
                found.append(next(each for each in new if space.kind(each) == kind))
        return found

    def _run(self, number: int) -> list[dict]:
        spans: list[Trial] = []
        for start, stop in itertools.pairwise([0, *STOPS]):
            values = self.configurations[number]
            values = values | {"tuner/initial_epoch": start, "tuner/epochs": stop}
            if spans:
                values["tuner/trial_id"] = spans[-1].name
            trial = Trial(str(100 * number + stop), values)
            result = self._as_in_a_search(self.runner.run(trial, math.inf))
            spans.append(Trial(trial.name, values, result))
            if result.failure:
                break
        for span in spans:
            for path in trial_folder(self.folder, span.name).iterdir():
                if "predictions" not in path.name:
                    path.unlink()
        return json.loads(msgspec.json.encode(spans))

    def _as_in_a_search(self, result: TrialResult) -> TrialResult:
        """Without the time for the extra rows."""
        held = len(self.runner.context.rows.parts["validation"])
        scoring = result.scoring_seconds * 2 * held / (held + ROWS)
        saved = 2 * (result.scoring_seconds - scoring)
        return result.updated(seconds=result.seconds - saved, scoring_seconds=scoring)


def _limit(context: WorkerContext, budget: float) -> CostLimit:
    rows = context.rows
    length = mean_length(rows.train, context.backbone)
    sizes = len(rows.train), len(rows.parts["validation"]), length
    return CostLimit(
        context.space, Workload(context.backbone.checkpoint.architecture, *sizes), budget
    )
