"""The steps of a search: extract, train the references, run trials, and select the winner."""

import dataclasses
import functools
import math
import time
from collections.abc import Sequence
from pathlib import Path

import msgspec

from cnntrans_tf.backbone.feature_names import DEFAULT_FEATURES
from cnntrans_tf.catalogue.entry import Workload
from cnntrans_tf.model.config import TrainingConfig
from cnntrans_tf.model.latency import Stopwatch
from cnntrans_tf.model.precision_check import sample_for_export
from cnntrans_tf.recipe import VALIDATIONS
from cnntrans_tf.records.extraction import mean_length
from cnntrans_tf.records.store import FeatureStore
from cnntrans_tf.reports.pages import write_search_page
from cnntrans_tf.runtime.budget import Clock, format_duration
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.search.config import SearchConfig
from cnntrans_tf.search.cost_limit import CostLimit
from cnntrans_tf.search.final_selection import FinalSelection, Selection, check_latency
from cnntrans_tf.search.folder import SearchFolder
from cnntrans_tf.search.guided_oracle import oracle_class
from cnntrans_tf.search.ranking import Ranking
from cnntrans_tf.search.references import Reference, References
from cnntrans_tf.search.rows import SearchFeatures
from cnntrans_tf.search.schedule import Schedule
from cnntrans_tf.search.summary import Summary, leaderboard, settings_tried, write_leaderboard
from cnntrans_tf.search.trial import Trial, TrialResult
from cnntrans_tf.search.trial_runner import TrialRunner
from cnntrans_tf.search.workers import Chief, Cluster, WorkerContext
from cnntrans_tf.storage.atomic import write_json
from cnntrans_tf.storage.outputs import OutputFile
from cnntrans_tf.storage.paths import local_path
from cnntrans_tf.training.data import TrainingData


@dataclasses.dataclass
class Study:
    """One run of a search, by its chief. Its clock starts after extraction, or with a race."""

    folder: SearchFolder
    context: WorkerContext
    data: TrainingData
    config: SearchConfig
    baseline: TrainingConfig
    baselines_store: FeatureStore
    race_clock: Clock | None = None
    _page_seconds: float = 0.0

    def run(self, workers: int, cluster: Cluster) -> tuple[Summary, Selection]:
        limit = self._cost_limit()
        features, baselines_features = self._extract(limit)
        clock = self.race_clock or Clock(self.config.seconds(), self.folder.state.spent)
        baseline, defaults = self._references(features, baselines_features, clock)
        runner = TrialRunner(self.context, features)
        space = self.context.space
        rows = len(self.context.rows.train)
        oracle = oracle_class(self.config.tuner, space)(
            space, rows, limit.relative_cost, runner.seed
        )
        oracle.open(self.folder.path)
        final = FinalSelection(runner, oracle, baseline, defaults, self.data, self.baseline, clock)
        self._run_trials(final, workers, cluster)
        selection = final.select()
        return self._save(final, selection), selection

    def _cost_limit(self) -> CostLimit:
        rows = self.context.rows
        backbone = self.context.backbone
        sizes = len(rows.train), len(rows.parts["validation"]), mean_length(rows.train, backbone)
        work = Workload(backbone.checkpoint.architecture, *sizes)
        return CostLimit(self.context.space, work, self.config.seconds())

    @property
    def _default_configs(self) -> list[TrainingConfig]:
        plain = dataclasses.replace(self.baseline, recipe="default", options=None, budget=None)
        heads = self.context.space.preset.default_heads
        return [dataclasses.replace(plain, head=head) for head in heads]

    @property
    def _has_one_backbone(self) -> bool:
        theirs = self.baselines_store.backbone.checkpoint
        return self.context.backbone.checkpoint.fingerprint == theirs.fingerprint

    def _extract(self, limit: CostLimit) -> tuple[SearchFeatures, SearchFeatures]:
        """All that the trials and the references will read, in one pass of each backbone."""
        rows = self.context.rows
        store = self.context.store
        theirs = rows.reads(self.baseline, self.baselines_store)
        if self.context.max_latency and set(theirs) != {"ids"}:
            seconds = Stopwatch.on(store, rows.train).of_features(["cls"])
            check_latency(seconds, self.context.max_latency, "The backbone alone")
        names = [*DEFAULT_FEATURES, *limit.features()]
        for config in self._default_configs:
            names += rows.reads(config, store)
        if not self._has_one_backbone:
            return rows.extract(store, names), rows.extract(self.baselines_store, theirs)
        features = rows.extract(store, [*names, *theirs])
        return features, features

    def _references(
        self, features: SearchFeatures, baselines_features: SearchFeatures, clock: Clock
    ) -> tuple[Reference, list[Reference]]:
        """The baseline and the default heads, timed, and with scores on the trials' scale."""
        references = References(self.folder, self.data, self.context.rows, clock)
        baseline = references.get("baseline", self.baseline, baselines_features)
        defaults = [
            baseline if self._is_baseline(config) else references.get("frozen", config, features)
            for config in self._default_configs
        ]
        ranking = _ranking(features, defaults)

        def rated(reference: Reference) -> Reference:
            stopwatch = Stopwatch.on(reference.features.store, self.context.rows.train)
            entry = reference.entry.updated(latency=stopwatch.of_head(reference.model.head.model))
            if reference.answers.predictions:
                entry = entry.updated(brier=ranking.score(reference.answers.predictions))
            return dataclasses.replace(reference, entry=entry)

        first = rated(baseline)
        return first, [first if default is baseline else rated(default) for default in defaults]

    def _is_baseline(self, config: TrainingConfig) -> bool:
        is_same = config.entry_and_recipe() == self.baseline.entry_and_recipe()
        return is_same and self._has_one_backbone and not self.baseline.budget

    def _run_trials(self, final: FinalSelection, workers: int, cluster: Cluster) -> None:
        ranking = _ranking(final.runner.features, final.defaults)

        def judge(trial: Trial, result: TrialResult) -> TrialResult:
            held = final.runner.predictions(trial)
            return result.updated(brier=ranking.score(held), accuracy=ranking.accuracy(held))

        if final.oracle.trials:
            log.info("Resuming after %d trial(s).", len(final.oracle.ended()))
        self._write_page(self._summary(final))
        schedule = Schedule(
            final.oracle,
            final.clock,
            reserve=lambda: self._page_seconds + final.seconds(),
            judge=judge,
            on_trial=functools.partial(self._report_trial, final),
            max_trials=self.config.max_trials or math.inf,
        )
        if (workers > 1 or cluster.address) and not schedule.is_over:
            Chief(schedule, self.context, cluster).run(workers)
        else:
            schedule.run_here(final.runner.run)
        if schedule.is_exhausted:
            log.info("Every affordable model in the space has been tried.")

    def _report_trial(self, final: FinalSelection, name: str) -> None:
        self.folder.update(spent=final.clock.spent)
        entries = leaderboard(final.oracle.ended(), self.context.space)
        write_leaderboard(entries, self.folder.path / "leaderboard.csv")
        task = self.data.train.task
        own = next(entry for entry in entries if entry.trial == int(name))
        outcome = own.failure or f"{own.scores(task)} after {own.epochs}/{VALIDATIONS} epochs."
        if not entries[0].failure:
            outcome += f" Best: trial {entries[0].trial}, {entries[0].scores(task)}."
        left = format_duration(final.clock.left)
        log.info(f"Trial {own.trial} ({own.model}): {outcome} {left} left.")

    def _save(self, final: FinalSelection, selection: Selection) -> Summary:
        winner = selection.winner
        best = selection.best
        winner.checked_for_export(sample_for_export(self.data)).save(self.config.out)
        write_json(self.folder.path / "best.json", {"head": best.head, **best.options})
        finalist = selection.finalist
        summary = msgspec.structs.replace(
            self._summary(final),
            best=best,
            blend=(finalist and finalist.manifest.training.blend) or [],
            gains=selection.gains,
            confirmation=selection.confirmation,
            path=str(local_path(self.config.out)),
            backbone=best.backbone or self.context.backbone.checkpoint.name,
            **winner.manifest.scores,
        )
        self._write_page(summary)
        self.folder.update(spent=final.clock.spent)
        return msgspec.structs.replace(summary, seconds=final.clock.spent)

    def _summary(self, final: FinalSelection) -> Summary:
        trials = final.oracle.ended()
        entries = leaderboard(trials, self.context.space)
        return Summary(
            titles=(self.data.train.task.titles[0], self.data.train.task.titles[2]),
            trials=len(entries),
            failed=sum(entry.failure is not None for entry in entries),
            baseline=final.baseline.entry,
            frozen=next((default.entry for default in final.defaults), None),
            leaderboard=entries,
            choices=settings_tried(entries),
            space=self.context.space.name,
            tuner=self.config.tuner,
            backbone=self.context.backbone.checkpoint.name,
            backbones=self.folder.state.backbones,
            rows={name: len(part) for name, part in self.context.rows.parts.items()},
            budget=final.clock.budget,
            seconds=final.clock.spent,
            setup_seconds=sum(trial.result.setup_seconds for trial in trials),
            folder=str(self.folder.path),
            report=str(self.folder.path / "report.html"),
        )

    def _write_page(self, summary: Summary) -> None:
        # The processor's time, so that one stall of the disk is not set aside for a second time.
        started = time.thread_time()
        write_search_page(summary, OutputFile(Path(summary.report), overwrite=True))
        self._page_seconds = time.thread_time() - started


def _ranking(features: SearchFeatures, defaults: Sequence[Reference]) -> Ranking:
    return Ranking(features, next((default.answers.predictions for default in defaults), None))
