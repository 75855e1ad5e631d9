"""`TrainedModel`: all that it takes to go from raw text to labels."""

import dataclasses
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import msgspec
import numpy as np

import cnntrans_tf as ct
from cnntrans_tf import migrations
from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.backbone.feature_names import of_the_text
from cnntrans_tf.backbone.tokenizer import Tokenizer
from cnntrans_tf.catalogue.registry import entry_for
from cnntrans_tf.data.checks import check_pairing, report_seen, scorable
from cnntrans_tf.data.examples import Examples, Texts, as_examples
from cnntrans_tf.data.labels import Label
from cnntrans_tf.data.opening import Source, column_names, is_dataset, is_frame
from cnntrans_tf.data.reading import read_texts, texts_by_name
from cnntrans_tf.data.rows_to_predict import RowsToPredict
from cnntrans_tf.data.table import Row, Table
from cnntrans_tf.errors import InputError, option
from cnntrans_tf.export.interface import Interface
from cnntrans_tf.export.versions import check_export_target, export_precision
from cnntrans_tf.metrics import abstention
from cnntrans_tf.metrics.scores import Forecast, Scores, classes_with, score_apart, score_forecast
from cnntrans_tf.model import precision_check
from cnntrans_tf.model.folder import StoredModel, open_saved_backbone, read_model
from cnntrans_tf.model.manifest import TOKENIZER_FILE, Manifest, describe_model
from cnntrans_tf.model.model_head import ModelHead
from cnntrans_tf.model.onnx_export import description_of, read_tokenizer
from cnntrans_tf.model.predictions import PREDICTION, prediction_columns, with_predictions
from cnntrans_tf.model.training_hashes import were_trained_on
from cnntrans_tf.records.features import Features
from cnntrans_tf.records.prediction_pass import PredictionPass, extra_features
from cnntrans_tf.records.store import FeatureStore
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.runtime.settings import Runtime, precision_for
from cnntrans_tf.runtime.validation import Count, Share, check_value
from cnntrans_tf.storage.paths import PathLike, local_path
from cnntrans_tf.tasks import find_task
from cnntrans_tf.tasks.decision import Decision, Outputs
from cnntrans_tf.tasks.task import Task
from cnntrans_tf.training.scope import DEFAULT_SHARE, MIN_ROWS, Scope, text_vectors

if TYPE_CHECKING:
    import keras


@dataclasses.dataclass(frozen=True)
class TrainedModel:
    """A tokeniser, a head, and a manifest with the classes and the decision rule.

    Between the two lies a backbone, in its `store`, unless the head reads the tokens themselves.
    It never changes, so threads may share it. It reads the cache, and never writes to it.
    """

    manifest: Manifest
    head: ModelHead
    tokenizer: Tokenizer
    runtime: Runtime
    store: FeatureStore | None = None

    @classmethod
    def on(cls, store: FeatureStore, manifest: Manifest, head: ModelHead) -> Self:
        return cls(manifest, head, store.backbone.tokenizer, store.runtime, store)

    @classmethod
    def from_head(cls, head: "keras.Model", features: Features) -> Self:
        """From a copy of a head that was trained on `features`."""
        store = _store_of(features)
        ct.heads.inputs.check_head(head, features.spec)
        entry = entry_for(head)
        manifest = describe_model(entry.name if entry else "custom", features, store)
        return cls.on(store, manifest, ModelHead.of(ct.model.head_files.portable_copy(head)))

    @classmethod
    def load(
        cls,
        path: PathLike | StoredModel,
        backbone: PathLike | None = None,
        precision: str | None = None,
        cache: PathLike | None = None,
        engine: str = "auto",
    ) -> Self:
        """Opens a model folder, or what `read_model_or_export` has read."""
        stored = path if isinstance(path, StoredModel) else read_model(path)
        manifest = stored.manifest
        if export := stored.export:
            export.check_settings(backbone, precision, engine)
            head = ModelHead.exported(stored)
            tokenizer = read_tokenizer(stored.path, export)
            return cls(manifest, head, tokenizer, Runtime(export.precision, engine="onnxruntime"))
        runtime = Runtime(
            precision or precision_for(manifest.precision), cache=cache, engine=engine
        )
        if manifest.backbone is None:
            tokenizer = msgspec.json.decode(stored.files[TOKENIZER_FILE], type=Tokenizer)
            return cls(manifest, ModelHead.stored(stored, None, runtime), tokenizer, runtime)
        found = open_saved_backbone(manifest.backbone, stored.path, backbone)
        manifest = dataclasses.replace(manifest, backbone=found.describe(manifest.precision))
        head = ModelHead.stored(stored, found, runtime)
        return cls.on(FeatureStore(found, runtime), manifest, head)

    @property
    def backbone(self) -> Backbone | None:
        return self.store.backbone if self.store else None

    @property
    def task(self) -> Task:
        return find_task(self.manifest.task)

    @property
    def decision(self) -> Decision:
        return self.manifest.decision

    def updated(self, **changes: Any) -> Self:
        """A copy with some fields of the manifest changed."""
        return dataclasses.replace(self, manifest=dataclasses.replace(self.manifest, **changes))

    def with_min_confidence(self, floor: float) -> Self:
        if floor and not self.task.has_classes:
            raise InputError(
                f"A regressor has no confidence, and so no {option('min_confidence')}."
            )
        return self.updated(decision=dataclasses.replace(self.decision, min_confidence=floor))

    def with_out_of_scope(self, share: float) -> Self:
        """Leaves a text unanswered if it is as unlike the training rows as that share of them."""
        check_value("out_of_scope", share, Share)
        if share == self.decision.out_of_scope:
            return self
        return self.updated(decision=self.scope.applied_to(self.decision, share))

    def always_answering(self) -> Self:
        return self.updated(decision=self.decision.always_answering())

    @property
    def scope(self) -> Scope:
        if self.manifest.scope is None:
            raise InputError(
                "This model has no record of what its training rows were like. Give a model folder "
                f"that this release's train or search has made, with {MIN_ROWS} held-out rows."
            )
        return self.manifest.scope

    def with_runtime(self, **changes: Any) -> Self:
        runtime = dataclasses.replace(self.runtime, **changes)
        store = self.store and FeatureStore(self.store.backbone, runtime)
        return dataclasses.replace(self, runtime=runtime, store=store)

    def in_precision(self, precision: str) -> Self:
        """On whichever engine has it."""
        return self.with_runtime(precision=precision, engine="auto")

    def checked_for_export(self, examples: Examples) -> Self:
        """With a check in float32, which an export runs in, unless it has or needs none."""
        if self.manifest.precision == "float32" or self.manifest.precision_checks:
            return self
        return self.with_precision_check(examples, "float32")

    def with_precision_check(self, examples: Examples, precision: str) -> Self:
        """Notes how well its labels hold in another `precision` than training's, on a sample."""
        rows = precision_check.spread(examples)
        other = self.in_precision(precision)
        first = self.in_precision(self.manifest.precision).predict_proba(rows)
        second = other.predict_proba(rows)
        check = precision_check.compare(self.task, self.decision, first, second, rows.source)
        checks = {**self.manifest.precision_checks, other.runtime.engine_and_precision[1]: check}
        return self.updated(precision_checks=checks)

    def texts(self, data: Texts | Source) -> Examples:
        """A frame is read by the model's columns. Without those, it may have just the texts."""
        columns = self.manifest.columns
        is_wide = is_frame(data) and len(column_names(data)) > (2 if self.manifest.paired else 1)
        if is_wide or is_dataset(data) or isinstance(data, os.PathLike):
            return read_texts(data, preferred=columns)
        return as_examples(texts_by_name(data, columns))

    def scorable(self, examples: Examples, unknown_label: Label | None = None) -> Examples:
        """Labelled rows, with their labels as this model has them."""
        classes = classes_with(self._unknown(unknown_label), self.manifest.classes)
        return scorable(migrations.in_written_classes(examples, classes), self.task, classes)

    def example(self, text: str) -> Examples:
        """A row that it can take: the text, twice for a pair, and no value in any extra column."""
        extra = np.full((1, len(self.manifest.encoding)), "", object)
        return Examples([text], [text] if self.manifest.paired else None, extra=extra)

    def prediction_pass(self, rows: int | None, quiet: bool = False) -> PredictionPass:
        return PredictionPass(self.tokenizer, self.store, rows, quiet)

    def predict(self, examples: Examples) -> Outputs:
        with self.prediction_pass(len(examples)) as source:
            return self.run(examples, source)

    def predict_proba(self, examples: Examples) -> np.ndarray:
        """Probabilities, `[rows, classes]`."""
        return self.always_answering().predict(examples).probabilities

    def predict_table(self, rows: RowsToPredict, top_k: int = 1, name: str = PREDICTION) -> Table:
        """The rows with their answers under that `name`, made as `read()` asks for them."""
        self._checked_top(top_k)
        source = self.prediction_pass(rows.count)

        def columns(examples: Examples) -> dict[str, Sequence[object]]:
            return prediction_columns(self.manifest, self.run(examples, source), top_k, name)

        table = with_predictions(rows, list(columns(Examples([]))), columns)

        def read() -> Iterator[tuple[int, Row]]:
            with source:
                yield from table.read()

        return dataclasses.replace(table, read=read)

    def run(
        self,
        examples: Examples,
        source: PredictionPass,
        wanted: Sequence[str] = (),
        on_batch: Callable[[np.ndarray, dict[str, np.ndarray]], None] | None = None,
    ) -> Outputs:
        """All that the decision rule needs, and the `novelty` or `embedding` if it is `wanted`.

        `on_batch` sees each batch's row numbers and features, with any others that are `wanted`.
        """
        check_pairing(examples, self.manifest.paired)
        made = [name for name in wanted if name in Outputs._fields]
        made += ["novelty"] if self.decision.out_of_scope else []
        features = [name for name in wanted if name not in made]
        features += ["mean"] if made and self.store else []
        scorer = self.head.scorer
        names = of_the_text([*scorer.names, *features])
        extra = {}
        if self.manifest.encoding and len(examples):
            extra = extra_features(examples.with_encoding(self.manifest.encoding))
        found = {"probabilities": np.empty((len(examples), len(self.manifest.classes)), np.float32)}
        for rows, batch in source.features(examples, names):
            batch |= {name: values[rows] for name, values in extra.items()}
            outputs = self._with_vectors(scorer(batch), batch, made)
            for name in ("probabilities", *made):
                if name not in found:
                    found[name] = np.empty((len(examples), *outputs[name].shape[1:]), np.float32)
                found[name][rows] = outputs[name]
            if on_batch:
                on_batch(rows, batch)
        return Outputs(**found, is_empty=examples.are_empty)

    def _with_vectors(
        self, outputs: dict[str, np.ndarray], batch: dict[str, np.ndarray], wanted: Sequence[str]
    ) -> dict[str, np.ndarray]:
        """With no backbone at hand, the head gives the vectors. An export has its own novelty."""
        if not wanted:
            return outputs
        stack = batch["mean"].astype(np.float32) if self.store else outputs["embedding"][:, None]
        if "novelty" in wanted and "novelty" not in outputs:
            outputs["novelty"] = self.scope.novelty(stack, outputs["probabilities"])
        return outputs | {"embedding": text_vectors(stack[:, -1:])}

    def forecast(
        self, examples: Examples, outputs: Outputs, unknown_label: Label | None = None
    ) -> Forecast:
        """For `scorable` rows. By default, the `unknown_label` is that of training."""
        classes = self.manifest.classes
        truth = examples.targets(classes)
        forecast = Forecast(
            self.task, self.decision, truth, outputs[0], examples.split_groups, outputs.novelty
        )
        label = self._unknown(unknown_label)
        return forecast if label is None else forecast.with_unknown(examples, classes, label)

    def evaluate(
        self,
        examples: Examples,
        top_k: int = 1,
        predict: Callable[[Examples], Outputs] | None = None,
        unknown_label: Label | None = None,
    ) -> Scores:
        """If the model was trained on some of the rows, `unseen` has the scores of the others.

        Rows with the `unknown_label` are right if they get no answer, and the others are not.
        """
        self._checked_top(top_k)
        classes = self.manifest.classes
        is_new = len(classes_with(unknown_label, classes)) > len(classes)
        if is_new and self.task.is_exclusive and not self.decision.withholds:
            log.warning(
                f"The model answers every row. Give it a {option('min_confidence')}, or "
                f"{option('out_of_scope', DEFAULT_SHARE)}."
            )
        examples = self.scorable(examples, unknown_label)
        outputs = (predict or self.predict)(examples)

        def score(rows: np.ndarray) -> Scores:
            part = examples if rows.all() else examples.take(np.flatnonzero(rows))
            forecast = self.forecast(part, outputs.take(rows), unknown_label)
            result = score_forecast(forecast, classes, top_k)
            if self.task.is_exclusive:
                result["coverage"] = abstention.coverage(forecast)
            return result

        seen = were_trained_on(examples, self.manifest.training_hashes)
        report_seen(seen, examples.source)
        return score_apart(score, seen)

    def save(self, path: PathLike) -> None:
        """Replaces an existing model whole or not at all. Of several workers, the chief writes."""
        if not self.runtime.placement.is_chief:
            return
        head = self.head.model
        onnx = None
        try:
            onnx = self.head.onnx
        except InputError as error:
            log.info("The saved model will need TensorFlow to predict. %s", error)
        ct.model.head_files.save_model(path, self.manifest, head, self.tokenizer, onnx)

    def export(
        self,
        path: PathLike,
        precision: str | None = None,
        top_k: int = 1,
        format: str = "savedmodel",
    ) -> Path:
        """Writes the next version under `path`, and returns its folder."""
        self._checked_top(top_k)
        if not self.runtime.placement.is_chief:
            return local_path(path)
        check_export_target(path, format, precision)
        manifest = self.manifest
        precision = precision or export_precision(manifest.precision, format)
        engine = "onnxruntime" if format == "onnx" else "tensorflow"
        store = self.store and self.store.with_runtime(precision=precision, engine=engine)
        if store and store.precision != manifest.precision:
            precision_check.report_check(
                manifest.precision_checks, manifest.precision, store.precision
            )
        interface = self.interface(top_k)
        if format == "onnx":
            content = description_of(manifest, self.tokenizer, store, interface)
            hashes = manifest.training_hashes
            return ct.export.onnx_model.export_onnx(
                local_path(path),
                self.tokenizer,
                self.backbone,
                self.head.onnx,
                interface,
                content,
                hashes,
            )
        head = self.head.model
        return ct.export.saved_model.export_model(
            local_path(path), self.tokenizer, store, head, interface
        )

    def interface(self, top_k: int) -> Interface:
        manifest = self.manifest
        scope = manifest.scope if self.decision.out_of_scope else None
        known = manifest.classes, self.decision, manifest.paired
        return Interface(self.task, *known, self._checked_top(top_k), scope, manifest.encoding)

    def _checked_top(self, top_k: int) -> int:
        if top_k != 1 and not self.task.has_classes:
            raise InputError(f"A regressor has no classes to rank, and so no {option('top_k')}.")
        return check_value("top_k", top_k, Count)

    def _unknown(self, label: Label | None) -> Label | None:
        if label is not None and not self.task.has_classes:
            raise InputError(
                f"A regressor's labels are numbers. Leave {option('unknown_label')} out."
            )
        return self.manifest.training.unknown_label if label is None else label


def _store_of(features: Features) -> FeatureStore:
    """That of the backbone which made the features. Labelled records only name it."""
    if isinstance(features, Features) and features.origin:
        return features.origin.store
    if isinstance(features, Features) and features.stored and features.stored.backbone:
        saved = features.stored.backbone
        backbone = open_saved_backbone(saved, "The set of labelled records")
        return FeatureStore(backbone, Runtime(saved["precision"]))
    raise InputError(
        "Give the `Features` that the head was trained on, from `extract` or `read_labelled`."
    )
