"""The steps of a search: extract, run the baseline, run trials, confirm and save."""

import dataclasses
import math
import time
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone

from cnntrans_tf import metrics
from cnntrans_tf.atomic import write_json
from cnntrans_tf.backbone.feature_names import DEFAULT_FEATURES
from cnntrans_tf.budget import Clock, format_duration
from cnntrans_tf.classifier import TextClassifier
from cnntrans_tf.errors import InputError
from cnntrans_tf.heads.inputs import predict
from cnntrans_tf.metrics.decision import value
from cnntrans_tf.progress import log
from cnntrans_tf.records import FeatureStore
from cnntrans_tf.records.extraction import spec_for
from cnntrans_tf.records.filling import mean_length
from cnntrans_tf.reports import write_search_page
from cnntrans_tf.search.affording import Limit
from cnntrans_tf.search.assignment import Assignment
from cnntrans_tf.search.chief import LOOPBACK, run_in_parallel
from cnntrans_tf.search.durable_oracles import Trial, make_oracle
from cnntrans_tf.search.folder import SearchFolder
from cnntrans_tf.search.leaderboard import Row, describe, leaderboard, write_leaderboard
from cnntrans_tf.search.schedule import Schedule, fact
from cnntrans_tf.search.trial_runner import TrialRunner
from cnntrans_tf.serving.latency import Stopwatch
from cnntrans_tf.training import plan_training
from cnntrans_tf.training.calibrating import calibrate
from cnntrans_tf.training.callbacks import Deadline
from cnntrans_tf.training.fitting import CHECKS
from cnntrans_tf.training.objectives import CalibratedBrier
from cnntrans_tf.training.scoring import decide, held_out_score, predictions_for

# The baseline is trained again on all rows if that takes no more than this share of the budget.
_REFIT_SHARE = 0.2


class Job:
    """Making one extracts the rows, and then starts the clock."""

    def __init__(
        self,
        folder: SearchFolder,
        assignment: Assignment,
        store: FeatureStore,
        plain: TextClassifier,
        budget: float,
    ) -> None:
        self.folder = folder
        self.assignment = assignment
        self.rows = rows = assignment.rows
        self.space = space = assignment.space
        self.plain = plain
        self.backbone = backbone = store.backbone
        train, validation = rows.parts["train"], rows.parts["validation"]
        length = mean_length(train, backbone)
        counts = (len(train), len(validation))
        self.limit = Limit(space, backbone.checkpoint.architecture, counts, length, budget)
        plan = plan_training(*plain.plan(), spec_for(train, backbone, rows.classes), backbone)
        self.stopwatch = Stopwatch(backbone, train) if assignment.max_latency else None
        if self.stopwatch and any(backbone.feature(name).depth for name in plan.reads):
            self._check_latency(self.stopwatch.of_features(["cls"]), "The backbone alone")
        names = [*DEFAULT_FEATURES, *self.limit.features(), *plan.reads]
        self.features = assignment.extract(store, names)
        self.clock = Clock(budget, folder.state["spent"])
        self.wanted = plain.wanted_decision(rows.data, rows.classes)
        self._page_seconds = 0.0

    def run(
        self, max_trials: int | None, out: Path, workers: int = 1, address: str | None = None
    ) -> tuple[TextClassifier, TextClassifier, TextClassifier | None, dict[str, Any]]:
        """With several `workers`, or an `address` for other machines, this is the chief."""
        baseline = self._baseline()
        latency = self.stopwatch.of_head(baseline.head_) if self.stopwatch else None
        self._recorded["row"]["latency"] = latency
        runner = self.assignment.runner(self.features, self.stopwatch)
        self.oracle = make_oracle(self.folder.state["identity"]["tuner"], self.plain.seed)
        self.oracle.load = self.limit.load
        self.oracle.open(self.folder.path, runner.hypermodel)
        if self.oracle.trials:
            log.info("Resuming after %d trial(s).", len(self.oracle.end_order))
        self._write_page(self._summary())
        schedule = Schedule(self.oracle, self.clock, self._reserve, self._on_trial, max_trials)
        if (workers > 1 or address) and not schedule.is_over:
            run_in_parallel(schedule, self.assignment, workers, address or LOOPBACK)
        else:
            schedule.run_here(runner)
        if schedule.exhausted:
            log.info("Every affordable model in the space has been tried.")

        best, finalist, confirmation = self.oracle.best(), None, None
        too_slow = (latency or 0) > (self.assignment.max_latency or math.inf)
        if best is None and too_slow:
            measured = [fact(trial, "latency") for trial in self.oracle.trials.values()]
            slow = [s for s in [latency, *measured] if s and s > (self.assignment.max_latency or 0)]
            self._check_latency(min(slow), "The fastest that missed it")
        if best is None:
            log.warning("No trial finished, so the baseline is kept. See the budget and the space.")
        else:
            finalist = self._finalist(runner, best)
            confirmation = self._confirm(finalist)
        won = bool(
            confirmation and (too_slow or confirmation["finalist"] > confirmation["baseline"])
        )
        if too_slow:
            log.warning("The baseline is too slow for --max-latency, so the best trial is kept.")
        winner = finalist if finalist and won else baseline
        if "test" in self.features:
            test, overlap = (
                predictions_for(winner.head_, self.features["test"], "test"),
                self.rows.overlap["test"],
            )
            winner.scores_["test"] = held_out_score(test, winner.decision_, False, overlap)
        winner.save(out)

        summary = self._summary()
        row = summary["leaderboard"][0] if won else summary["baseline"]
        write_json(self.folder.path / "best.json", {"head": row["head"], **row["options"]})
        summary.update(
            best={**row, "is_baseline": not won}, confirmation=confirmation, path=str(out)
        )
        summary.update(winner.scores_)
        self._write_page(summary)
        self.folder.update(spent=self.clock.spent)
        return winner, baseline, finalist, {**summary, "seconds": self.clock.spent}

    def _baseline(self) -> TextClassifier:
        """Plain training without the confirmation rows, and then with them if there is time."""
        path, parts = self.folder.path / "baseline", self.rows.parts
        if "baseline" in self.folder.state:
            self._recorded: dict[str, Any] = self.folder.state["baseline"]
            return TextClassifier.load(
                path,
                backbone=self.plain.backbone,
                precision=self.plain.precision,
                cache=self.plain.cache,
            )
        entry, recipe = self.plain.plan()
        log.info("Training the baseline, %s.", entry.name)
        started, deadline = self.clock.spent, Deadline(0.9 * self.clock.left)
        baseline = clone(self.plain).fit(
            parts["train"], validation_data=parts["validation"], callbacks=[deadline]
        )
        if deadline.reached:
            log.warning("The budget ran out while the baseline was training. Give a larger one.")
        validation = self.features["validation"].known()
        scores = predict(baseline.head_, validation)
        row: Row = {
            "head": entry.name,
            "accuracy": float(np.mean(scores.argmax(axis=1) == validation.targets)),
            "brier": float(CalibratedBrier()(validation.targets, scores)),
            "seconds": self.clock.spent - started,
            "ended": self.clock.spent,
            "options": {**(self.plain.options or {}), "fine_tune": recipe.fine_tune},
        }
        confirmed = baseline.decision_.choose(
            predict(baseline.head_, self.features["confirmation"])
        )
        log.info("Baseline: %s.", _scores(row))
        if (
            row["seconds"] * len(self.rows.data) / len(parts["train"])
            < _REFIT_SHARE * self.clock.budget
        ):
            baseline = clone(self.plain).fit(
                self.rows.data, validation_data=self.rows.given_validation
            )
        baseline.save(path)
        # One that was cut short is not recorded, so that a larger budget trains it whole.
        self._recorded = {"row": row, "confirmation": confirmed.tolist()}
        if not deadline.reached:
            self.folder.update(baseline=self._recorded, spent=self.clock.spent)
        return baseline

    def _check_latency(self, seconds: float, what: str) -> None:
        if seconds > (most := self.assignment.max_latency or math.inf):
            raise InputError(
                f"No model that was tried answers within {1000 * most:g} ms. {what} takes "
                f"{1000 * seconds:.1f} ms. Raise --max-latency, or use fewer --layers, a smaller "
                "--backbone or --baseline ngrams."
            )

    def _on_trial(self, trial: Trial) -> None:
        self.folder.update(spent=self.clock.spent)
        rows = leaderboard(self.oracle.trials, self.space)
        write_leaderboard(rows, self.folder.path / "leaderboard.csv")
        row = describe(trial, self.oracle.trials, self.space)
        tuned = f", tuning {layers} layer(s)" if (layers := row["options"]["fine_tune"]) else ""
        outcome = row["failure"] or f"{_scores(row)} after {row['epochs']}/{CHECKS} epochs."
        best = f" Best: trial {rows[0]['trial']}, {_scores(rows[0])}." if self.oracle.best() else ""
        left = format_duration(self.clock.left)
        log.info(
            "Trial %d (%s%s): %s%s %s left.", row["trial"], row["head"], tuned, outcome, best, left
        )

    def _reserve(self, best: Trial | None) -> float:
        """Closing builds the best model twice, scores the held-out rows and draws the page."""
        if best is None:
            return self._page_seconds
        held = sum(len(rows) for name, rows in self.features.items() if name != "train")
        scoring = fact(best, "scoring_seconds") * (1 + held / len(self.features["validation"]))
        return self._page_seconds + 2 * fact(best, "build_seconds") + scoring

    def _finalist(self, runner: TrialRunner, best: Trial) -> TextClassifier:
        entry, recipe = runner.hypermodel.plan(best.hyperparameters.values)
        row = describe(best, self.oracle.trials, self.space)
        training = {
            "rows": len(self.features["train"]),
            "seconds": row["seconds"],
            "recipe": dataclasses.asdict(recipe),
            "seed": self.plain.seed,
            "trial": row["trial"],
        }
        head, train = runner.load_model(best), self.features["train"]
        calibrate(head, self.features["validation"])
        finalist = TextClassifier.from_head(head, train)
        finalist.set_params(
            head=entry.name,
            options=row["options"],
            seed=self.plain.seed,
            min_confidence=self.wanted.min_confidence,
        )
        held = predictions_for(finalist.head_, self.features["validation"])
        decision, overlap = decide(self.wanted, train, held), self.rows.overlap.get("validation", 0)
        scores = {"validation": held_out_score(held, decision, True, overlap), "test": None}
        finalist.manifest_ = dataclasses.replace(
            finalist.manifest_, training=training, scores=scores, decision=decision
        )
        return finalist

    def _confirm(self, finalist: TextClassifier) -> dict[str, Any]:
        """Both models' scores by the metric, and an interval for their difference in accuracy."""
        rows, metric = self.features["confirmation"], self.wanted.metric
        ours = finalist.decision_.choose(predict(finalist.head_, rows))
        theirs = np.array(self._recorded["confirmation"])
        gaps = 1.0 * (ours == rows.targets) - (theirs == rows.targets)
        return {
            "rows": len(rows),
            "metric": metric,
            "finalist": value(metric, rows.targets, ours),
            "baseline": value(metric, rows.targets, theirs),
            "difference_interval": metrics.paired_interval([gaps], [rows.units]),
        }

    def _summary(self) -> dict[str, Any]:
        rows, path = leaderboard(self.oracle.trials, self.space), self.folder.path
        return {
            "trials": len(rows),
            "failed": sum(row["failure"] is not None for row in rows),
            "baseline": self._recorded["row"],
            "leaderboard": rows,
            "space": self.space.name,
            "tuner": self.folder.state["identity"]["tuner"],
            "backbone": self.backbone.checkpoint.name,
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
