"""The steps of a search: extract, run the baseline, run trials, confirm and save."""

import dataclasses
import math
import time
from pathlib import Path
from typing import Any

import numpy as np

from cnntrans_tf.backbone.feature_names import DEFAULT_FEATURES
from cnntrans_tf.catalogue.cost import Workload
from cnntrans_tf.data.table import Row
from cnntrans_tf.data.training_data import TrainingData
from cnntrans_tf.errors import InputError
from cnntrans_tf.heads.inputs import predict
from cnntrans_tf.metrics import paired_interval
from cnntrans_tf.model.config import TrainingConfig
from cnntrans_tf.model.trained_model import TrainedModel
from cnntrans_tf.model.training_run import train_model
from cnntrans_tf.recipe import VALIDATIONS
from cnntrans_tf.records.extraction import mean_length, spec_for
from cnntrans_tf.reports import write_search_page
from cnntrans_tf.runtime.budget import Clock, format_duration, parse_budget
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.search.assignment import Assignment
from cnntrans_tf.search.config import SearchConfig
from cnntrans_tf.search.cost_limit import CostLimit
from cnntrans_tf.search.folder import SearchFolder
from cnntrans_tf.search.keras_tuner.chief import LOOPBACK, run_in_parallel
from cnntrans_tf.search.keras_tuner.durable_oracles import Trial, make_oracle
from cnntrans_tf.search.keras_tuner.trial_runner import TrialRunner
from cnntrans_tf.search.leaderboard import describe, leaderboard, write_leaderboard
from cnntrans_tf.search.schedule import Schedule, fact
from cnntrans_tf.serving.latency import Stopwatch
from cnntrans_tf.storage.atomic import write_json
from cnntrans_tf.training import calibrate, plan_training
from cnntrans_tf.training.callbacks import Deadline
from cnntrans_tf.training.gradient.objectives import CalibratedBrier
from cnntrans_tf.training.scoring import decide, held_out_score, predictions_for

# The baseline is trained again on all rows if that takes no more than this share of the budget.
_REFIT_SHARE = 0.2


class Study:
    """Making one extracts the rows, and then starts the clock."""

    def __init__(
        self,
        folder: SearchFolder,
        assignment: Assignment,
        data: TrainingData,
        config: SearchConfig,
        baseline: TrainingConfig,
    ) -> None:
        self.folder, self.assignment, self.data = folder, assignment, data
        self.config, self.baseline = config, baseline
        backbone = assignment.backbone
        train = assignment.parts["train"]
        budget = parse_budget(config.budget)
        sizes = len(train), len(assignment.parts["validation"]), mean_length(train, backbone)
        limit = CostLimit(
            assignment.space, Workload(backbone.checkpoint.architecture, *sizes), budget
        )
        reads = plan_training(
            *baseline.plan(), spec_for(train, backbone, data.classes), backbone
        ).reads
        if assignment.max_latency and any(backbone.feature(name).depth for name in reads):
            self._check_latency(
                Stopwatch(backbone, train).of_features(["cls"]), "The backbone alone"
            )
        self.features = assignment.extract([*DEFAULT_FEATURES, *limit.features(), *reads])
        self.clock = Clock(budget, folder.state["spent"])
        self.wanted = baseline.decision(data.train, data.classes)
        self.runner = TrialRunner(assignment, self.features)
        self.oracle = make_oracle(config.tuner, backbone.runtime.seed)
        self.oracle.load = limit.load
        self._page_seconds = 0.0

    def run(self, workers: int, address: str) -> tuple[dict[str, Any], dict[str, TrainedModel]]:
        """With several `workers`, or an `address` for other machines, this is the chief."""
        models, limit = {"baseline": self._baseline()}, self.assignment.max_latency or 0
        latency = self.runner.stopwatch.of_head(models["baseline"].head) if limit else None
        self._recorded["row"]["latency"] = latency
        self._run_trials(workers, address)

        best, confirmation = self.oracle.best(), None
        too_slow = latency is not None and latency > limit
        if best is None and too_slow:
            measured = [latency, *(fact(trial, "latency") for trial in self.oracle.trials.values())]
            fastest = min(seconds for seconds in measured if seconds and seconds > limit)
            self._check_latency(fastest, "The fastest that missed it")
        if best is None:
            log.warning("No trial finished, so the baseline is kept. See the budget and the space.")
        else:
            models["finalist"] = self._finalist(best)
            confirmation = self._confirm(models["finalist"])
        if too_slow:
            log.warning("The baseline is too slow for --max-latency, so the best trial is kept.")
        won = confirmation and (too_slow or confirmation["finalist"] > confirmation["baseline"])
        name = "finalist" if won else "baseline"
        models[name] = self._tested(models[name])
        models[name].save(self.config.out)

        summary = self._summary()
        row = summary["leaderboard"][0] if won else summary["baseline"]
        write_json(self.folder.path / "best.json", {"head": row["head"], **row["options"]})
        summary |= {"best": {**row, "is_baseline": not won}, "confirmation": confirmation}
        summary |= {"path": str(Path(self.config.out)), **models[name].manifest.scores}
        self._write_page(summary)
        self.folder.update(spent=self.clock.spent)
        return {**summary, "seconds": self.clock.spent}, models

    def _baseline(self) -> TrainedModel:
        """Plain training without the confirmation rows, and then with them if there is time."""
        path, parts, data = self.folder.path / "baseline", self.assignment.parts, self.data
        backbone, runtime = self.assignment.backbone.config, self.assignment.backbone.runtime
        if "baseline" in self.folder.state:
            self._recorded: dict[str, Any] = self.folder.state["baseline"]
            return TrainedModel.load(path, backbone.backbone, runtime.precision, runtime.cache)
        entry, recipe = self.baseline.plan()
        log.info("Training the baseline, %s.", entry.name)
        started, deadline = self.clock.spent, Deadline(0.9 * self.clock.left)
        rows = TrainingData(parts["train"], parts["validation"])
        model = train_model(rows, self.baseline, backbone, runtime, [deadline]).model
        if deadline.reached:
            log.warning("The budget ran out while the baseline was training. Give a larger one.")
        validation = self.features["validation"].known()
        scores = predict(model.head, validation)
        row: Row = {
            "head": entry.name,
            "accuracy": float(np.mean(scores.argmax(axis=1) == validation.targets)),
            "brier": float(CalibratedBrier(multi_label=False)(validation.targets, scores)),
            "seconds": self.clock.spent - started,
            "ended": self.clock.spent,
            "options": {**(self.baseline.options or {}), "fine_tune": recipe.fine_tune},
        }
        confirmed = model.decision.choose(predict(model.head, self.features["confirmation"]))
        log.info("Baseline: %s.", _scores(row))
        if (
            row["seconds"] * len(data.train) / len(parts["train"])
            < _REFIT_SHARE * self.clock.budget
        ):
            rows = TrainingData(
                dataclasses.replace(data.train, splits={}), data.held_out.get("validation")
            )
            model = train_model(rows, self.baseline, backbone, runtime).model
        model.save(path)
        # One that was cut short is not recorded, so that a larger budget trains it whole.
        self._recorded = {"row": row, "confirmation": confirmed.tolist()}
        if not deadline.reached:
            self.folder.update(baseline=self._recorded, spent=self.clock.spent)
        return model

    def _run_trials(self, workers: int, address: str) -> None:
        self.oracle.open(self.folder.path, self.runner.hypermodel)
        if self.oracle.trials:
            log.info("Resuming after %d trial(s).", len(self.oracle.end_order))
        self._write_page(self._summary())
        schedule = Schedule(
            self.oracle, self.clock, self._reserve, self._on_trial, self.config.max_trials
        )
        if (workers > 1 or address) and not schedule.is_over:
            run_in_parallel(schedule, self.assignment, workers, address or LOOPBACK)
        else:
            schedule.run_here(self.runner)
        if schedule.exhausted:
            log.info("Every affordable model in the space has been tried.")

    def _check_latency(self, seconds: float, what: str) -> None:
        if seconds > (most := self.assignment.max_latency or math.inf):
            raise InputError(
                f"No model that was tried answers within {1000 * most:g} ms. {what} takes "
                f"{1000 * seconds:.1f} ms. Raise --max-latency, or use fewer --layers, a smaller "
                "--backbone or --baseline ngrams."
            )

    def _on_trial(self, trial: Trial) -> None:
        self.folder.update(spent=self.clock.spent)
        rows = leaderboard(self.oracle.trials, self.assignment.space)
        write_leaderboard(rows, self.folder.path / "leaderboard.csv")
        row = describe(trial, self.oracle.trials, self.assignment.space)
        tuned = f", tuning {layers} layer(s)" if (layers := row["options"]["fine_tune"]) else ""
        outcome = row["failure"] or f"{_scores(row)} after {row['epochs']}/{VALIDATIONS} epochs."
        best = f" Best: trial {rows[0]['trial']}, {_scores(rows[0])}." if self.oracle.best() else ""
        left = format_duration(self.clock.left)
        log.info(f"Trial {row['trial']} ({row['head']}{tuned}): {outcome}{best} {left} left.")

    def _reserve(self, best: Trial | None) -> float:
        """Closing builds the best model twice, scores the held-out rows and draws the page."""
        if best is None:
            return self._page_seconds
        held = sum(len(rows) for name, rows in self.features.items() if name != "train")
        scoring = fact(best, "scoring_seconds") * (1 + held / len(self.features["validation"]))
        return self._page_seconds + 2 * fact(best, "build_seconds") + scoring

    def _finalist(self, best: Trial) -> TrainedModel:
        train, validation = self.features["train"], self.features["validation"]
        row = describe(best, self.oracle.trials, self.assignment.space)
        facts = {
            "rows": len(train),
            "seconds": row["seconds"],
            "recipe": dataclasses.asdict(
                self.runner.hypermodel.plan(best.hyperparameters.values)[1]
            ),
            "seed": self.assignment.backbone.runtime.seed,
            "trial": row["trial"],
        }
        calibrate(head := self.runner.load_model(best), validation)
        model = TrainedModel.from_head(head, train)
        held = predictions_for(model.head, validation)
        decision, overlap = decide(self.wanted, train, held), self.data.overlap.get("validation", 0)
        scores = {"validation": held_out_score(held, decision, True, overlap), "test": None}
        return model.updated(training=facts, scores=scores, decision=decision)

    def _confirm(self, finalist: TrainedModel) -> dict[str, Any]:
        """Both models' scores by the metric, and an interval for their difference in accuracy."""
        rows, metric = self.features["confirmation"], self.wanted.metric
        chosen = (
            finalist.decision.choose(predict(finalist.head, rows)),
            np.array(self._recorded["confirmation"]),
        )
        ours, theirs = (
            rows.task.agreement(rows.targets, each, len(rows.classes)) for each in chosen
        )
        gaps = ours.right.astype(float) - theirs.right
        return {
            "rows": len(rows),
            "metric": metric,
            "finalist": ours.score(metric),
            "baseline": theirs.score(metric),
            "difference_interval": paired_interval([gaps], [rows.split_groups]),
        }

    def _tested(self, model: TrainedModel) -> TrainedModel:
        if "test" not in self.features:
            return model
        held = predictions_for(model.head, self.features["test"], "test")
        score = held_out_score(held, model.decision, False, self.data.overlap["test"])
        return model.updated(scores={**model.manifest.scores, "test": score})

    def _summary(self) -> dict[str, Any]:
        rows, path = leaderboard(self.oracle.trials, self.assignment.space), self.folder.path
        return {
            "trials": len(rows),
            "failed": sum(row["failure"] is not None for row in rows),
            "baseline": self._recorded["row"],
            "leaderboard": rows,
            "space": self.assignment.space.name,
            "tuner": self.config.tuner,
            "backbone": self.assignment.backbone.checkpoint.name,
            "rows": {name: len(part) for name, part in self.features.items()},
            "budget": self.clock.budget,
            "seconds": self.clock.spent,
            "folder": str(path),
            "report": str(path / "report.html"),
        }

    def _write_page(self, summary: dict[str, Any]) -> None:
        # The processor's time, so that one stall of the disk is not set aside for a second time.
        started = time.thread_time()
        write_search_page(summary, self.folder.path / "report.html")
        self._page_seconds = time.thread_time() - started


def _scores(row: Row) -> str:
    return f"accuracy {row['accuracy']:.1%}, Brier {row['brier']:.3f}"
