"""One training run, from checked rows to a head and its manifest."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import keras

from cnntrans_tf.catalogue import HeadEntry
from cnntrans_tf.data import Examples
from cnntrans_tf.metrics import Decision
from cnntrans_tf.progress import log
from cnntrans_tf.recipe import Recipe
from cnntrans_tf.records import FeatureStore
from cnntrans_tf.records.extraction import extract_examples, spec_for
from cnntrans_tf.records.filling import mean_length
from cnntrans_tf.saving.folder import portable_copy
from cnntrans_tf.saving.manifest import Manifest, describe_model
from cnntrans_tf.training import Allowance, plan_training
from cnntrans_tf.training.scoring import conclude

_METHODS = {
    "test": "They took no part in training.",
    "validation": "They were held out of training.",
    "leave-one-out": "Each was predicted by a model fitted without it.",
    "cross-validation": "Each was predicted by a model fitted without its fold.",
}


class TrainingRun:
    """Making one checks the head and extracts the `sets`: `train`, `validation`, `test`."""

    def __init__(
        self,
        entry: HeadEntry,
        recipe: Recipe,
        sets: Mapping[str, Examples],
        classes: Sequence[Any],
        store: FeatureStore,
        seed: int,
        budget: float | None,
    ) -> None:
        self.entry = entry
        self.settings = {"recipe": dataclasses.asdict(recipe), "seed": seed, "budget": budget}
        self.seed = seed
        train, backbone = sets["train"], store.backbone
        self.is_chief = backbone.placement.is_chief
        allowance = Allowance(budget, len(train), mean_length(train, backbone)) if budget else None
        spec = spec_for(train, backbone, classes)
        self.plan = plan_training(entry, recipe, spec, backbone, seed, allowance)
        if entry.module:
            portable_copy(self.plan.head)  # One that cannot be saved fails before the long work.
        self.features = {
            name: extract_examples(rows, store, classes, self.plan.reads)
            for name, rows in sets.items()
        }

    def finish(
        self,
        wanted: Decision,
        overlap: Mapping[str, int],
        callbacks: Sequence[keras.callbacks.Callback] | None,
    ) -> tuple[keras.Model, Manifest]:
        """Fits the head, sets its decision rule and scores it."""
        train = self.features["train"]
        result = self.plan.run(train, self.features.get("validation"), callbacks=callbacks)
        # A solved head is large, and has no optimiser or mixed precision to shed.
        if result.head.trainable_weights:
            result = dataclasses.replace(result, head=portable_copy(result.head))
        self.result = result
        if members := result.notes.get("members"):
            log.info("auto chose %s.", " + ".join(members))
        decision, scores, self.held = conclude(result, self.features, wanted, overlap)
        facts = {"rows": result.rows, "steps": result.steps, "seconds": result.seconds}
        manifest = dataclasses.replace(
            describe_model(self.entry.name, train),
            head_module=self.entry.module,
            training={**facts, **self.settings, "metric": decision.metric, **result.notes},
            scores=scores,
            decision=decision,
        )
        return result.head, manifest

    def write_report(self, path: Path, manifest: Manifest) -> None:
        from cnntrans_tf.reports.diagnosis import write_report
        from cnntrans_tf.reports.training_evidence import training_evidence

        evidence, scored = training_evidence(
            self.result, self.features["train"], self.held, self.seed
        )
        if not self.is_chief:  # Not sooner, since workers extract the evidence together.
            return
        method = _METHODS[scored.method]
        if not self.held:
            method += " That model is the kernel head, since this one was trained on every row."
        elif scored.method != "test" and manifest.scores["validation"]["used_for_selection"]:
            method += " They also picked its settings, so the scores are a little optimistic."
        write_report(path, evidence, manifest, manifest.decision, method)
