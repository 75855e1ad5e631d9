"""`TrainedModel`: all that it takes to go from raw text to labels."""

import dataclasses
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

import cnntrans_tf as ct
from cnntrans_tf import serving
from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.backbone.weightless import open_tokenizer
from cnntrans_tf.catalogue import entry_for
from cnntrans_tf.data import Examples, as_examples
from cnntrans_tf.data.checks import check_pairing, report_seen, scorable
from cnntrans_tf.data.examples import Texts
from cnntrans_tf.data.frames import column_names, is_frame
from cnntrans_tf.data.labels import Label, class_numbers
from cnntrans_tf.data.opening import Source, is_dataset
from cnntrans_tf.data.reading import read_texts, texts_by_name
from cnntrans_tf.data.rows_to_predict import RowsToPredict
from cnntrans_tf.data.table import Row, Table
from cnntrans_tf.errors import InputError
from cnntrans_tf.metrics import abstention, score_probabilities
from cnntrans_tf.metrics.scores import Scores, score_apart
from cnntrans_tf.model import precision_check
from cnntrans_tf.model.folder import StoredModel, read_model
from cnntrans_tf.model.manifest import TOKENIZER_FILE, Manifest, describe_model
from cnntrans_tf.model.predictions import prediction_columns
from cnntrans_tf.model.saved_backbone import open_saved_backbone
from cnntrans_tf.model.training_hashes import were_trained_on
from cnntrans_tf.records import Features, FeatureSpec
from cnntrans_tf.records.prediction_pass import PredictionPass
from cnntrans_tf.runtime.precision import precision_for
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.runtime.settings import Runtime
from cnntrans_tf.runtime.validation import Count, check_value
from cnntrans_tf.serving.interface import Interface, check_export_target
from cnntrans_tf.storage.paths import PathLike, local_path
from cnntrans_tf.tasks.decision import Decision
from cnntrans_tf.tasks.task import UNSEEN

if TYPE_CHECKING:
    import keras


@dataclasses.dataclass(frozen=True)
class TrainedModel:
    """A backbone, a head, and a manifest with the classes and the decision rule.

    It never changes, so threads may share it. It reads the cache, and never writes to it.
    """

    head: "keras.Model"
    backbone: Backbone
    manifest: Manifest
    _traced: dict[str, Any] = dataclasses.field(default_factory=dict, compare=False, repr=False)

    @classmethod
    def from_head(cls, head: "keras.Model", features: Features) -> Self:
        """From a copy of a head that was trained on `features`."""
        backbone = _backbone_of(features)
        ct.heads.inputs.check_head(head, features.spec)
        entry = entry_for(head)
        manifest = describe_model(entry.name if entry else "custom", features, backbone)
        copy = ct.model.head_files.portable_copy(head)
        return cls(copy, backbone, manifest).updated(indicator=False)

    @classmethod
    def load(
        cls,
        path: PathLike | StoredModel,
        backbone: PathLike | None = None,
        precision: str | None = None,
        cache: PathLike | None = None,
    ) -> Self:
        """Opens a model folder, which may have been read already."""
        stored = path if isinstance(path, StoredModel) else read_model(path)
        manifest = stored.manifest
        saved, trained = manifest.backbone, manifest.backbone["precision"]
        runtime = Runtime(precision or precision_for(trained), cache=cache)
        if TOKENIZER_FILE in stored.files:
            found = open_tokenizer(stored.files[TOKENIZER_FILE], runtime)
        else:
            found = open_saved_backbone(saved, runtime, stored.path, backbone)
        runtime.placement.start()
        head = ct.model.head_files.load_head(stored, found.checkpoint.architecture)
        spec = FeatureSpec(*found.shape, manifest.classes, manifest.decision.multi_label)
        ct.heads.inputs.check_head(head, spec)
        if trained == "int8" != found.precision and not precision:
            precision_check.report_check(manifest.precision_checks, trained, found.precision)
        return cls(head, found, manifest).updated(
            backbone=found.describe() | {"precision": trained}
        )

    @property
    def decision(self) -> Decision:
        return self.manifest.decision

    def updated(self, **changes: Any) -> Self:
        """A copy with some fields of the manifest changed."""
        return dataclasses.replace(self, manifest=dataclasses.replace(self.manifest, **changes))

    def with_min_confidence(self, floor: float) -> Self:
        return self.updated(decision=dataclasses.replace(self.decision, min_confidence=floor))

    def with_runtime(self, **changes: Any) -> Self:
        return dataclasses.replace(self, backbone=self.backbone.with_runtime(**changes))

    def checked_for_export(self, examples: Examples) -> Self:
        """With a check in float32, which an export runs in, unless it has or needs none."""
        if self.manifest.backbone["precision"] == "float32" or self.manifest.precision_checks:
            return self
        return self.with_precision_check(examples, "float32")

    def with_precision_check(self, examples: Examples, precision: str) -> Self:
        """Notes how well its labels hold in another `precision` than training's, on a sample."""
        rows = precision_check.spread(examples)
        first = self.with_runtime(precision=self.manifest.backbone["precision"])
        second = self.with_runtime(precision=precision)
        probabilities = first.predict_proba(rows), second.predict_proba(rows)
        check = precision_check.compare(*probabilities, self.decision, rows.source)
        checks = {**self.manifest.precision_checks, second.backbone.precision: check}
        return self.updated(precision_checks=checks)

    def texts(self, data: Texts | Source) -> Examples:
        """A frame is read by the model's columns. Without those, it may have just the texts."""
        columns = self.manifest.columns
        is_wide = is_frame(data) and len(column_names(data)) > (2 if self.manifest.paired else 1)
        if is_wide or is_dataset(data) or isinstance(data, os.PathLike):
            return read_texts(data, preferred=columns)
        return as_examples(texts_by_name(data, columns))

    def predict_proba(self, examples: Examples) -> np.ndarray:
        """Probabilities, `[rows, classes]`."""
        with PredictionPass(self.backbone, len(examples)) as source:
            return self.run(examples, source)

    def predict_table(self, rows: RowsToPredict, top_k: int = 1) -> Table:
        """The rows with `prediction` and `confidence`, made as `read()` asks for them."""
        check_value("top_k", top_k, Count)
        source, classes = PredictionPass(self.backbone, rows.count), self.manifest.classes
        columns = functools.partial(prediction_columns, classes, self.decision, top_k=top_k)
        names = list(columns(np.zeros((0, len(classes)))))
        table = rows.with_columns(names, lambda examples: columns(self.run(examples, source)))

        def read() -> Iterator[tuple[int, Row]]:
            with source:
                yield from table.read()

        return dataclasses.replace(table, read=read)

    def run(
        self,
        examples: Examples,
        source: PredictionPass,
        also: Sequence[str] = (),
        on_batch: Callable[[np.ndarray, dict[str, np.ndarray]], None] | None = None,
    ) -> np.ndarray:
        """`predict_proba`. `on_batch` sees row numbers and their features, with those in `also`."""
        check_pairing(examples, self.manifest.paired)
        if "head" not in self._traced:  # Copies of the model share it.
            self._traced["head"] = serving.traced_head.TracedHead(self.head, self.backbone)
        head = self._traced["head"]
        names = tuple(dict.fromkeys([*head.names, *also]))
        result = np.empty((len(examples), len(self.manifest.classes)), np.float32)
        for rows, batch in source.features(examples, names):
            result[rows] = head(batch)
            if on_batch:
                on_batch(rows, batch)
        return result

    def embed(self, examples: Examples, source: PredictionPass) -> tuple[np.ndarray, np.ndarray]:
        """Probabilities, and a unit vector for each row under which like texts lie close."""
        bag = None if self.backbone.checkpoint.has_weights else self.head.get_layer("bag")
        width = bag.output.shape[1] if bag else self.backbone.shape[1]
        vectors = np.empty((len(examples), width), np.float32)

        def keep(rows: np.ndarray, batch: dict[str, np.ndarray]) -> None:
            vectors[rows] = bag(batch["ids"]) if bag else batch["mean"][:, -1]

        probabilities = self.run(examples, source, [] if bag else ["mean"], keep)
        return probabilities, vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)

    def evaluate(
        self,
        examples: Examples,
        top_k: int = 1,
        predict: Callable[[Examples], np.ndarray] | None = None,
        unknown_label: Label | None = None,
    ) -> Scores:
        """If the model was trained on some of the rows, `unseen` has the scores of the others.

        Rows with the `unknown_label` are right if they get no answer, and the others are not.
        """
        check_value("top_k", top_k, Count)
        own, decision = self.manifest.classes, self.decision
        classes, unknown = list(own), UNSEEN
        if unknown_label is not None:
            if (unknown := int(class_numbers([unknown_label], own)[0])) == UNSEEN:
                classes, unknown = [*own, unknown_label], len(own)
            if not (decision.min_confidence or decision.multi_label or unknown < len(own)):
                log.warning("The model answers every row. Give it a --min-confidence.")
        examples = scorable(examples, decision.task, classes)
        targets, with_unknown = examples.targets(own), examples.targets(classes)
        probabilities = (predict or self.predict_proba)(examples)

        def score(rows: np.ndarray) -> Scores:
            truth, found, groups = targets[rows], probabilities[rows], examples.split_groups[rows]
            result = score_probabilities(truth, found, own, decision, top_k, groups)
            if not decision.multi_label:
                result["coverage"] = abstention.coverage(truth, found, decision)
            if unknown == UNSEEN:
                return result
            return result | abstention.score_with_unknown(
                with_unknown[rows], found, classes, decision, unknown, groups
            )

        seen = were_trained_on(examples, self.manifest.training_hashes)
        report_seen(seen, examples.source)
        return score_apart(score, seen)

    def save(self, path: PathLike) -> None:
        """Replaces an existing model whole or not at all. Of several workers, the chief writes."""
        if self.backbone.placement.is_chief:
            ct.model.head_files.save_model(path, self.manifest, self.head, self.backbone)

    def export(self, path: PathLike, precision: str = "float32", top_k: int = 1) -> Path:
        """Writes the next version for TF Serving under `path`, and returns its folder."""
        check_value("top_k", top_k, Count)
        if not self.backbone.placement.is_chief:
            return local_path(path)
        check_export_target(path, precision)
        manifest, backbone = self.manifest, self.backbone.with_runtime(precision=precision)
        if (trained := manifest.backbone["precision"]) != backbone.precision:
            precision_check.report_check(manifest.precision_checks, trained, backbone.precision)
        interface = Interface(manifest.classes, manifest.decision, manifest.paired, top_k)
        return serving.export.export_model(local_path(path), backbone, self.head, interface)


def _backbone_of(features: Features) -> Backbone:
    """The one that made the features, which labelled records name and do not hold."""
    if isinstance(features, Features) and features.backbone:
        return features.backbone
    if isinstance(features, Features) and features.stored and features.stored.backbone:
        saved = features.stored.backbone
        runtime = Runtime(saved["precision"])
        return open_saved_backbone(saved, runtime, "The set of labelled records")
    raise InputError(
        "Give the `Features` that the head was trained on, from `extract` or `read_labelled`."
    )
