"""`TextClassifier`, which joins the stages. It loads TensorFlow only after its checks."""

import copy
import dataclasses
import functools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from cnntrans_tf import metrics
from cnntrans_tf.answers import check_top_k, named_answers
from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.backbone.checkpoint import DEFAULT_BACKBONE
from cnntrans_tf.backbone.depth import allowed_loss
from cnntrans_tf.backbone.precision import precision_for
from cnntrans_tf.budget import parse_budget
from cnntrans_tf.catalogue import DEFAULT_HEAD, HeadEntry, entry_for, find_head
from cnntrans_tf.data import Columns, Dialect, Examples, load_examples
from cnntrans_tf.data.checks import check_held_out, report_thin_data
from cnntrans_tf.data.examples import as_labels, is_indicator
from cnntrans_tf.data.labels import (
    check_scorable,
    encode_labels,
    for_task,
    required_labels,
    training_classes,
)
from cnntrans_tf.data.predictions import RowsToPredict
from cnntrans_tf.data.reading import load_labelled, with_held_out
from cnntrans_tf.data.table import Table
from cnntrans_tf.data.writing import check_table_target, save_table
from cnntrans_tf.errors import InputError
from cnntrans_tf.inference import Predictor
from cnntrans_tf.metrics.decision import Decision, choose_metric, class_weights
from cnntrans_tf.placement import Placement
from cnntrans_tf.recipe import Recipe, check_seed
from cnntrans_tf.records import Features, FeatureSpec, FeatureStore
from cnntrans_tf.reports import check_report_target
from cnntrans_tf.saving.manifest import Manifest, describe_model, read_manifest
from cnntrans_tf.saving.seen import were_seen
from cnntrans_tf.serving import precision_check
from cnntrans_tf.serving.export import export_model

if TYPE_CHECKING:
    import keras

PathLike = str | os.PathLike[str]


class TextClassifier(ClassifierMixin, BaseEstimator):
    """A head on a backbone, as a scikit-learn estimator of texts or pairs of texts.

    Args:
        head: A name from the catalogue, a published architecture or a configuration file.
        backbone: A Hugging Face name, a KerasHub preset, a folder, or `auto`.
        fine_tune: How many of the backbone's top layers train with the head, or `all`. By default
            it is frozen, unless the head's configuration or the recipe says otherwise.
        budget: The time after extraction, such as `20m`. The head `auto` spends it on fine-tuning.
        metric: What the labels are chosen for: `auto`, `accuracy`, `macro-f1` or `micro-f1`.
        class_weight: `balanced`, or what a right answer is worth in each class.
        min_confidence: Below this probability, the model gives no label.
        recipe: `default`, `paper` or a `Recipe`.
        options: Changes to the recipe's fields and the head's arguments, such as `{"epochs": 3}`.
        max_length: Tokens kept of each row. By default 512, or the backbone's limit if lower.
        long_texts: `truncate`, or `windows` to run a long text in parts and pool them.
        layers: Runs only so many of the first layers. `auto` takes the fewest that lose at most
            half a point of accuracy, and `auto:2` at most two points.
        precision: The backbone's: `auto`, `float32`, `bfloat16`, `float16` or `int8`.
        cache: The cache's folder. By default `$CNNTRANS_CACHE`, or else `./tfrecords`.
        seed: Seeds the split, the first weights, the order of rows and the dropout.
        strategy: `auto`, `one-device`, `mirrored`, `multi-worker` or a `tf.distribute.Strategy`. Of
            several workers, only the chief writes a report, a model or an export.

    Attributes:
        classes_: The classes, in the order of the columns of `predict_proba`.
        head_: The Keras model, in float32.
        scores_: `validation` and `test`, each as `evaluate` gives it, or None.
        history_: Keras's training history.
        extraction_: What `fit` computed, found cached and truncated, for each set of rows.
    """

    def __init__(
        self,
        head: str = DEFAULT_HEAD,
        backbone: PathLike = DEFAULT_BACKBONE,
        *,
        fine_tune: int | str | None = None,
        budget: str | float | None = None,
        metric: str = "auto",
        class_weight: str | Mapping[Any, float] | None = None,
        min_confidence: float = 0.0,
        recipe: str | Recipe = "default",
        options: dict[str, Any] | None = None,
        max_length: int | None = None,
        long_texts: str = "truncate",
        layers: int | str | None = None,
        precision: str = "auto",
        cache: PathLike | None = None,
        seed: int = 0,
        strategy: Any = "auto",
    ) -> None:
        self.head = head
        self.backbone = backbone
        self.fine_tune = fine_tune
        self.budget = budget
        self.metric = metric
        self.class_weight = class_weight
        self.min_confidence = min_confidence
        self.recipe = recipe
        self.options = options
        self.max_length = max_length
        self.long_texts = long_texts
        self.layers = layers
        self.precision = precision
        self.cache = cache
        self.seed = seed
        self.strategy = strategy

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        columns: Columns | None = None,
        groups: Any = None,
        validation_data: Any = None,
        test_data: Any = None,
        callbacks: Sequence["keras.callbacks.Callback"] | None = None,
        report: PathLike | None = None,
    ) -> Self:
        """Trains on texts and labels, or on a labelled source.

        A source is a file, a folder, `tfds:NAME`, a pandas frame or a `tf.data` data set, whose
        `columns` are found unless named. A TFDS set brings its official validation and test rows.

        For several labels in a row, `y` is lists of them or a 0/1 matrix. Rows with the same value
        in `groups` are held out together. `validation_data` and `test_data` are each
        `(texts, labels)` or a labelled source, and the second is only scored, at the end.
        `report` is where to write a page about the model.
        """
        entry, recipe = self.plan()
        check_report_target(report)
        train = load_examples(X, y, columns).with_groups(groups)
        train, held = with_held_out(train, validation_data, test_data)
        indicator = is_indicator(y)
        classes = tuple(range(np.shape(y)[1])) if indicator else training_classes(train)
        wanted = self.wanted_decision(train, classes)
        held = {name: for_task(rows, train.multi_label) for name, rows in held.items()}
        overlap = {name: check_held_out(rows, train, classes) for name, rows in held.items()}
        if "validation" not in held and recipe.validation_fraction:
            report_thin_data(train)
        store, choices = self._choose_store(train)

        from cnntrans_tf.pipeline import TrainingRun

        budget = None if self.budget is None else parse_budget(self.budget)
        run = TrainingRun(
            entry, recipe, {"train": train, **held}, classes, store, self.seed, budget
        )
        head, manifest = run.finish(wanted, overlap, callbacks)
        manifest.training.update(choices)
        self._adopt(head, store.backbone, dataclasses.replace(manifest, indicator=indicator))
        self.history_ = run.result.history
        self.extraction_ = {name: rows.report for name, rows in run.features.items()}
        if self.precision == "int8":  # Its export will be in float32.
            rows = held.get("validation") or held.get("test") or precision_check.spliced(train)
            precision_check.report_check(self.check_precision(rows), "int8", "float32")
        if report:
            run.write_report(Path(report), manifest)
        return self

    def plan(self) -> tuple[HeadEntry, Recipe]:
        """The head and the recipe of `fit`. It checks the settings without TensorFlow."""
        check_seed(self.seed)
        Placement(self.strategy)
        if self.budget is not None:
            parse_budget(self.budget)
        if isinstance(self.layers, str):
            allowed_loss(self.layers)
        entry = find_head(self.head)
        tuning = {} if self.fine_tune is None else {"fine_tune": self.fine_tune}
        return entry, entry.recipe(self.recipe, {**(self.options or {}), **tuning})

    def wanted_decision(self, train: Examples, classes: Sequence[Any]) -> Decision:
        """What the settings fix of the decision rule, before any row is predicted."""
        truth = encode_labels(required_labels(train), classes)
        weights = class_weights(self.class_weight, truth, classes)
        return Decision(
            choose_metric(self.metric, truth), weights, min_confidence=self.min_confidence
        )

    def open_store(self, backbone: PathLike | None = None, whole: bool = False) -> FeatureStore:
        """With `whole`, the backbone keeps all its layers."""
        name = self.backbone if backbone is None else backbone
        settings = (
            self.max_length,
            self.precision,
            self.long_texts,
            None if whole else self.layers,
        )
        return FeatureStore(Backbone(name, *settings, self.strategy), self.cache)

    @classmethod
    def from_head(cls, head: "keras.Model", features: Features) -> Self:
        """A classifier of raw text, from a copy of a head that was trained on `features`."""
        from cnntrans_tf.heads.inputs import check_head
        from cnntrans_tf.saving.folder import portable_copy

        if not isinstance(features, Features) or features.origin is None:
            raise InputError("Give the `Features` from `extract` that the head was trained on.")
        check_head(head, features.spec)
        store, entry = features.origin.store, entry_for(head)
        classifier = cls(
            entry.name if entry else "custom",
            store.backbone.checkpoint.name,
            max_length=store.backbone.max_length,
            long_texts=store.backbone.long_texts,
            layers=store.backbone.layers,
            precision=store.backbone.requested_precision,
            cache=store.root if isinstance(store.root, Path) else str(store.root),
        )
        classifier._adopt(
            portable_copy(head), store.backbone, describe_model(classifier.head, features)
        )
        return classifier

    @property
    def decision_(self) -> Decision:
        """The rule from probabilities to labels, with the current `min_confidence`."""
        check_is_fitted(self)
        return dataclasses.replace(self.manifest_.decision, min_confidence=self.min_confidence)

    @property
    def scores_(self) -> dict[str, Any]:
        return self.manifest_.scores

    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities, `[rows, classes]`. The cache is read, and never written."""
        return self._predictor.run(self._predictor.texts(X))[0]

    def predict(self, X: Any) -> np.ndarray:
        """A label for each row, or None below `min_confidence`. Several come in the form of `y`."""
        probabilities = self.predict_proba(X)
        if self.manifest_.indicator:
            return self.decision_.answers(probabilities).astype(int)
        return named_answers(probabilities, self.classes_, self.decision_)

    def predict_top(self, X: Any, k: int = 3) -> tuple[np.ndarray, np.ndarray]:
        """Each row's first `k` classes, and their probabilities."""
        check_top_k(k)
        probabilities = self.predict_proba(X)
        numbers = self.decision_.ranked(probabilities, k)
        return self.classes_[numbers], np.take_along_axis(probabilities, numbers, axis=1)

    def predict_table(self, data: Any, top_k: int = 1) -> Table:
        """A source's rows with `prediction` and `confidence`, made as `read()` asks for them."""
        predictor = self._predictor
        check_top_k(top_k)
        if not isinstance(data, RowsToPredict):
            data = RowsToPredict(data, preferred=self.manifest_.columns)
        return predictor.table(data, top_k)

    def predict_file(
        self,
        data: Any,
        out: PathLike,
        *,
        top_k: int = 1,
        columns: Columns | None = None,
        dialect: Dialect | None = None,
    ) -> int:
        """Streams a source of any length into `out`, with its answers. Returns the row count."""
        check_table_target(Path(out))
        rows = RowsToPredict(data, columns, self._predictor.manifest.columns, dialect)
        save_table(self.predict_table(rows, top_k), Path(out))
        return rows.count or 0

    def evaluate(
        self, X: Any, y: Any = None, *, top_k: int = 1, report: PathLike | None = None
    ) -> dict[str, Any]:
        """Scores texts and labels, or a labelled source: `accuracy`, `macro_f1`, `rows` and more.

        If the model was trained on some of the rows, `unseen` has the scores of the others.
        """
        decision, classes = self.decision_, self.manifest_.classes
        check_top_k(top_k)
        check_report_target(report)
        examples = load_labelled(
            X if y is None else (self._predictor.texts(X), y), self.manifest_.columns
        )
        examples = for_task(examples, decision.multi_label)
        check_scorable(examples, classes)
        if report:
            from cnntrans_tf.reports.diagnosis import write_evaluation_report

            probabilities = write_evaluation_report(
                Path(report), examples, self._predictor.run, self.manifest_, decision
            )
        else:
            probabilities = self.predict_proba(examples)
        truth = encode_labels(required_labels(examples), classes)

        def score(rows: Any) -> dict[str, Any]:
            chosen = truth[rows], probabilities[rows]
            return metrics.score_probabilities(*chosen, classes, decision, top_k)

        seen = were_seen(examples, self.manifest_.seen)
        unseen = score(~seen) if seen.any() and not seen.all() else None
        return {**score(slice(None)), "rows_also_in_training": int(seen.sum()), "unseen": unseen}

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Accuracy, with no floor on confidence. With several labels, a row needs all right."""
        if sample_weight is not None:
            return super().score(X, y, sample_weight)
        return self.evaluate(X, y)["accuracy"]

    def save(self, path: PathLike) -> None:
        """Writes a model folder. An existing model is replaced whole or not at all."""
        decision = self.decision_
        from cnntrans_tf.saving.folder import save_model

        if self.backbone_.placement.is_chief:
            save_model(path, dataclasses.replace(self.manifest_, decision=decision), self.head_)

    @classmethod
    def load(
        cls,
        path: PathLike,
        *,
        backbone: PathLike | None = None,
        precision: str | None = None,
        cache: PathLike | None = None,
    ) -> Self:
        """Opens a model folder.

        Args:
            path: The folder.
            backbone: Where the model's backbone is now, if it has moved.
            precision: By default float32 or int8 for a model trained in it, and otherwise `auto`.
            cache: A cache to read rows from.
        """
        manifest = read_manifest(path)
        saved, recipe = manifest.backbone, manifest.training.get("recipe")
        classifier = cls(
            manifest.head,
            backbone or saved["name"],
            min_confidence=manifest.decision.min_confidence,
            recipe=Recipe(**recipe) if recipe else "default",
            max_length=saved["max_length"],
            long_texts=saved.get("long_texts", "truncate"),
            layers=saved.get("layers"),
            precision=precision or precision_for(saved["precision"]),
            cache=cache,
            **{key: manifest.training[key] for key in _SETTINGS if key in manifest.training},
        )
        found = classifier.open_store().backbone
        if found.checkpoint.fingerprint != saved["fingerprint"]:
            raise InputError(
                f"{path} was trained on other weights or another vocabulary than those now in "
                f"{found.checkpoint.name}. Give the original with --backbone, or train again."
            )
        from cnntrans_tf.heads.inputs import check_head
        from cnntrans_tf.saving.folder import load_head

        head = load_head(path, manifest, found.checkpoint.architecture)
        check_head(head, FeatureSpec(*found.shape, manifest.classes, manifest.decision.multi_label))
        trained = saved["precision"]
        if trained != found.precision and "int8" in (trained, found.precision) and not precision:
            check = manifest.precision_checks.get(found.precision)
            precision_check.report_check(check, trained, found.precision)
        classifier.backbone = found.checkpoint.name
        moved = {**saved, "name": found.checkpoint.name}
        classifier._adopt(head, found, dataclasses.replace(manifest, backbone=moved))
        return classifier

    def check_precision(self, data: Any, precision: str = "float32") -> dict[str, Any]:
        """Compares the answers in `precision` with those in the training precision, on a sample.

        The result is kept with the model, and an export in that precision reports it.
        """
        check = self._predictor.compare_precisions(data, precision)
        self.manifest_.precision_checks[self.backbone_.with_precision(precision).precision] = check
        return check

    def export(self, path: PathLike, precision: str = "float32", top_k: int = 1) -> Path:
        """Writes the next version for TF Serving under `path`, and returns its folder."""
        manifest = dataclasses.replace(self.manifest_, decision=self.decision_)
        check_top_k(top_k)
        if not self.backbone_.placement.is_chief:
            return Path(path)
        return export_model(
            path, self.backbone_.with_precision(precision), self.head_, manifest, top_k
        )

    def __sklearn_clone__(self) -> Self:
        """A strategy stands for devices, and is shared and not copied."""
        settings = {name: value for name, value in self.get_params().items() if name != "strategy"}
        return type(self)(**copy.deepcopy(settings), strategy=self.strategy)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = True
        tags.classifier_tags.multi_label = True
        return tags

    def _choose_store(self, train: Examples) -> tuple[FeatureStore, dict[str, Any]]:
        """Settles a `backbone` or `layers` of `auto`, and gives the scores behind each choice."""
        choices = {}
        opener = functools.partial(self.open_store, whole=isinstance(self.layers, str))
        if str(self.backbone).partition(":")[0] == "auto":
            from cnntrans_tf.training.backbone_choice import choose_backbone

            store, choices["backbones"] = choose_backbone(
                str(self.backbone), train, opener, self.seed
            )
        else:
            store = opener()
        if isinstance(self.layers, str):
            from cnntrans_tf.training.depth_choice import choose_depth

            store, choices["depths"] = choose_depth(self.layers, train, store, self.seed)
        return store, choices

    @property
    def _predictor(self) -> Predictor:
        decision = self.decision_
        manifest = dataclasses.replace(self.manifest_, decision=decision)
        return Predictor(self.head_, self.backbone_, manifest, self.cache)

    def _adopt(self, head: "keras.Model", backbone: Backbone, manifest: Manifest) -> None:
        self.head_ = head
        self.backbone_ = backbone
        self.manifest_ = manifest
        self.classes_ = as_labels(manifest.classes)


# What a loaded model takes from its manifest, so that fitting a clone of it does the same.
_SETTINGS = ("seed", "budget", "metric")
