"""The steps of a search: extract, train the references, run trials, and close."""

import dataclasses
import time
from collections.abc import Sequence
from typing import Any

from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.backbone.feature_names import DEFAULT_FEATURES
from cnntrans_tf.catalogue import DEFAULT_HEAD
from cnntrans_tf.catalogue.cost import Workload
from cnntrans_tf.data import Examples
from cnntrans_tf.model.config import TrainingConfig
from cnntrans_tf.model.precision_check import sample_for_export
from cnntrans_tf.model.trained_model import TrainedModel
from cnntrans_tf.recipe import VALIDATIONS
from cnntrans_tf.records.extraction import mean_length, spec_for
from cnntrans_tf.reports import write_search_page
from cnntrans_tf.runtime.budget import Clock, format_duration
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.search.assignment import Assignment
from cnntrans_tf.search.closing import Closing, check_latency
from cnntrans_tf.search.config import SearchConfig
from cnntrans_tf.search.cost_limit import CostLimit
from cnntrans_tf.search.findings import choices
from cnntrans_tf.search.folder import SearchFolder
from cnntrans_tf.search.keras_tuner.chief import LOOPBACK, run_in_parallel
from cnntrans_tf.search.keras_tuner.durable_oracles import OBJECTIVE, Trial, fact
from cnntrans_tf.search.keras_tuner.oracles import make_oracle
from cnntrans_tf.search.keras_tuner.trial_runner import TrialRunner
from cnntrans_tf.search.leaderboard import describe, leaderboard, scores_text, write_leaderboard
from cnntrans_tf.search.ranking import Ranking
from cnntrans_tf.search.references import Reference, References
from cnntrans_tf.search.schedule import Schedule
from cnntrans_tf.serving.latency import Stopwatch
from cnntrans_tf.storage.atomic import write_json
from cnntrans_tf.storage.outputs import OutputFile
from cnntrans_tf.storage.paths import local_path
from cnntrans_tf.training import plan_training
from cnntrans_tf.training.data import TrainingData


class Study:
    """Making one extracts the rows, and then starts the clock, unless a race has done so."""

    def __init__(
        self,
        folder: SearchFolder,
        assignment: Assignment,
        data: TrainingData,
        config: SearchConfig,
        baseline: TrainingConfig,
        baselines_backbone: Backbone,
        clock: Clock | None = None,
    ) -> None:
        self.folder, self.assignment, self.data, self.config = folder, assignment, data, config
        backbone, train, budget = assignment.backbone, assignment.parts["train"], config.seconds()
        sizes = len(train), len(assignment.parts["validation"]), mean_length(train, backbone)
        limit = CostLimit(
            assignment.space, Workload(backbone.checkpoint.architecture, *sizes), budget
        )
        reads = _reads(baseline, baselines_backbone, train, data)
        if assignment.max_latency and any(baselines_backbone.feature(n).depth for n in reads):
            seconds = Stopwatch(backbone, train).of_features(["cls"])
            check_latency(seconds, assignment.max_latency, "The backbone alone")
        is_same = backbone.checkpoint.fingerprint == baselines_backbone.checkpoint.fingerprint
        names = [*DEFAULT_FEATURES, *limit.features(), *(reads if is_same else ())]
        plain = dataclasses.replace(
            baseline, head=DEFAULT_HEAD, recipe="default", options=None, budget=None
        )
        if assignment.space.blends:  # Else the frozen default would run the backbone again.
            names += _reads(plain, backbone, train, data)
        self.features = theirs = assignment.extract(names)
        if not is_same:
            theirs = dataclasses.replace(assignment, backbone=baselines_backbone).extract(reads)
        self.clock = clock or Clock(budget, folder.state["spent"])
        self.runner = TrialRunner(assignment, self.features)
        self.oracle = make_oracle(
            str(config.tuner), backbone.runtime.seed, assignment.space, len(train)
        )
        self.oracle.load = limit.load

        references = References(folder, data, assignment.parts, self.clock)
        self.baseline = references.get("baseline", baseline, theirs)
        self.frozen: Reference | None = None
        if assignment.space.blends:
            is_plain = is_same and not baseline.budget and plain.plan() == baseline.plan()
            self.frozen = (
                self.baseline if is_plain else references.get("frozen", plain, self.features)
            )
        self.ranking = Ranking(self.features, self.frozen.predictions if self.frozen else None)
        self._rate_references()
        wanted = baseline.decision(data.train, data.classes)
        self.closing = Closing(
            self.runner,
            self.oracle,
            self.baseline,
            self.frozen,
            data,
            wanted,
            self.clock,
            baseline.recorded(),
        )
        self._page_seconds = 0.0

    def run(self, workers: int, address: str) -> tuple[dict[str, Any], dict[str, TrainedModel]]:
        """With several `workers`, or an `address` for other machines, this is the chief."""
        self._run_trials(workers, address)
        findings, models = self.closing.close()
        best = findings["best"]
        saved = models["baseline" if best["is_baseline"] else "finalist"]
        saved.checked_for_export(sample_for_export(self.closing.data)).save(self.config.out)
        write_json(self.folder.path / "best.json", {"head": best["head"], **best["options"]})
        summary = {**self._summary(), **findings, **saved.manifest.scores}
        summary |= {
            "path": str(local_path(self.config.out)),
            "backbone": saved.backbone.checkpoint.name,
        }
        self._write_page(summary)
        self.folder.update(spent=self.clock.spent)
        return {**summary, "seconds": self.clock.spent}, models

    def _rate_references(self) -> None:
        """Puts their scores on the trials' scale, and times them where that will be reported."""
        others = [self.frozen] if self.frozen and self.frozen is not self.baseline else []
        for reference in [self.baseline, *others]:
            row, model = reference.row, reference.model
            if self.frozen and reference.predictions:
                row["brier"] = self.ranking.score(reference.predictions)
            row["latency"] = None
            if self.frozen or self.assignment.max_latency:
                is_ours = reference.features is self.features
                train = self.assignment.parts["train"]
                stopwatch = self.runner.stopwatch if is_ours else Stopwatch(model.backbone, train)
                row["latency"] = stopwatch.of_head(model.head)

    def _run_trials(self, workers: int, address: str) -> None:
        self.oracle.open(self.folder.path, self.runner.hypermodel)
        if self.oracle.trials:
            log.info("Resuming after %d trial(s).", len(self.oracle.end_order))
        self._write_page(self._summary())
        schedule = Schedule(
            self.oracle,
            self.clock,
            reserve=lambda: self._page_seconds + self.closing.seconds(),
            judge=self._judge,
            on_trial=self._on_trial,
            max_trials=self.config.max_trials,
        )
        if (workers > 1 or address) and not schedule.is_over:
            run_in_parallel(schedule, self.assignment, workers, address or LOOPBACK)
        else:
            schedule.run_here(self.runner)
        if schedule.exhausted:
            log.info("Every affordable model in the space has been tried.")

    def _judge(self, trial: Trial) -> dict[str, float]:
        predictions = self.runner.predictions(trial)
        accuracy = predictions.accuracy(self.features["validation"])
        return {OBJECTIVE: self.ranking.score(predictions), "val_accuracy": accuracy}

    def _on_trial(self, trial: Trial) -> None:
        self.folder.update(spent=self.clock.spent)
        rows = leaderboard(self.oracle.trials, self.assignment.space)
        write_leaderboard(rows, self.folder.path / "leaderboard.csv")
        row = describe(trial, self.oracle.trials, self.assignment.space)
        tuned = f", tuning {layers} layer(s)" if (layers := row["options"]["fine_tune"]) else ""
        outcome = (
            row["failure"] or f"{scores_text(row)} after {row['epochs']}/{VALIDATIONS} epochs."
        )
        if self.oracle.best():
            outcome += f" Best: trial {rows[0]['trial']}, {scores_text(rows[0])}."
        left = format_duration(self.clock.left)
        log.info(f"Trial {row['trial']} ({row['head']}{tuned}): {outcome} {left} left.")

    def _summary(self) -> dict[str, Any]:
        rows, path = leaderboard(self.oracle.trials, self.assignment.space), self.folder.path
        trials = self.oracle.trials.values()
        return {
            "trials": len(rows),
            "failed": sum(row["failure"] is not None for row in rows),
            "baseline": self.baseline.row,
            "frozen": self.frozen and self.frozen.row,
            "leaderboard": rows,
            "choices": choices(rows),
            "space": self.assignment.space.name,
            "tuner": self.config.tuner,
            "backbone": self.assignment.backbone.checkpoint.name,
            "backbones": self.folder.state.get("backbones", []),
            "rows": {name: len(part) for name, part in self.features.items()},
            "budget": self.clock.budget,
            "seconds": self.clock.spent,
            "setup_seconds": sum(fact(trial, "setup_seconds") or 0 for trial in trials),
            "folder": str(path),
            "report": str(path / "report.html"),
        }

    def _write_page(self, summary: dict[str, Any]) -> None:
        # The processor's time, so that one stall of the disk is not set aside for a second time.
        started = time.thread_time()
        write_search_page(summary, OutputFile(self.folder.path / "report.html", overwrite=True))
        self._page_seconds = time.thread_time() - started


def _reads(
    config: TrainingConfig, backbone: Backbone, train: Examples, data: TrainingData
) -> Sequence[str]:
    """The features that training under `config` needs."""
    return plan_training(*config.plan(), spec_for(train, backbone, data.classes), backbone).reads
