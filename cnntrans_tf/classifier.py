"""`TextClassifier`: scikit-learn's face of `train_model` and `TrainedModel`."""

import copy
import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

import cnntrans_tf as ct
from cnntrans_tf import distillation, explanation, reports
from cnntrans_tf.backbone.config import BackboneConfig
from cnntrans_tf.catalogue import DEFAULT_HEAD, HeadEntry
from cnntrans_tf.data import Columns, Dialect, Examples, as_examples, load_examples
from cnntrans_tf.data.checks import scorable
from cnntrans_tf.data.examples import Texts
from cnntrans_tf.data.labels import Label, Labels, as_labels
from cnntrans_tf.data.opening import Source, is_source
from cnntrans_tf.data.reading import Labelled, load_labelled, source_paths
from cnntrans_tf.data.rows_to_predict import RowsToPredict
from cnntrans_tf.data.table import Table
from cnntrans_tf.data.writing import save_table, table_file
from cnntrans_tf.distillation.inputs import read_inputs
from cnntrans_tf.metrics.decision import ClassWeight
from cnntrans_tf.metrics.scores import Scores
from cnntrans_tf.model import pickling
from cnntrans_tf.model.config import TrainingConfig
from cnntrans_tf.model.precision_check import sample_for_export
from cnntrans_tf.model.trained_model import TrainedModel
from cnntrans_tf.model.training_run import train_model
from cnntrans_tf.model.zero_shot import model_from_names
from cnntrans_tf.recipe import Recipe
from cnntrans_tf.records import Features, FeatureStore
from cnntrans_tf.records.filling import ExtractionReport
from cnntrans_tf.records.store import open_store
from cnntrans_tf.runtime.placement import Strategy
from cnntrans_tf.runtime.settings import Runtime
from cnntrans_tf.runtime.validation import Count, check_value, pick
from cnntrans_tf.storage.paths import PathLike
from cnntrans_tf.tasks.decision import Decision
from cnntrans_tf.tasks.task import UNSEEN
from cnntrans_tf.training.class_names import ClassList
from cnntrans_tf.training.data import TrainingData

if TYPE_CHECKING:
    import keras

_RECORDED_SETTINGS = ("seed", "budget", "metric", "multi_label", "target_accuracy", "prompt")


class TextClassifier(ClassifierMixin, BaseEstimator):
    """A head on a backbone, as a scikit-learn estimator of texts or pairs of texts.

    Its arguments are the fields of `TrainingConfig`, `BackboneConfig` and `Runtime`, and
    four more. `fine_tune` is how many of the backbone's top layers train with the head, or `all`.
    `exact_labels` keeps a file's spellings such as `US` and `us` apart.
    `multi_label` says whether a row may have several labels, where the labels should not decide.
    `classes` is a list of their names, a description for each, or a file of both.
    With no `backbone`, the head `auto` chooses one, and any other head gets BERT-base.
    Of several workers, only the chief writes a report, a model or an export. A method's `overwrite`
    lets its output replace a file that you made or have edited.

    Attributes:
        model_: The `TrainedModel`.
        classes_: The classes, in the order of the columns of `predict_proba`.
        feature_names_in_: The texts' columns, if they had names. A frame to predict needs them.
        no_answer_: What `predict` gives below `min_confidence`: '' or, among numbers, -1.
        head_: The Keras model, in float32.
        scores_: `validation` and `test`, each as `evaluate` gives it, or None.
        history_: Keras's training history.
        extraction_: What `fit` computed, found cached and truncated, for each set of rows.
    """

    def __init__(
        self,
        head: str = DEFAULT_HEAD,
        backbone: PathLike | None = None,
        *,
        fine_tune: int | str | None = None,
        budget: str | float | None = None,
        metric: str = "auto",
        class_weight: ClassWeight = None,
        min_confidence: float = 0.0,
        target_accuracy: float | None = None,
        multi_label: bool | None = None,
        exact_labels: bool = False,
        classes: ClassList = None,
        recipe: str | Recipe = "default",
        options: dict[str, Any] | None = None,
        max_length: int | None = None,
        long_texts: str = "truncate",
        layers: int | str | None = None,
        prompt: str | None = None,
        precision: str = "auto",
        cache: PathLike | None = None,
        seed: int = 0,
        strategy: Strategy = "auto",
    ) -> None:
        self.head = head
        self.backbone = backbone
        self.fine_tune = fine_tune
        self.budget = budget
        self.metric = metric
        self.class_weight = class_weight
        self.min_confidence = min_confidence
        self.multi_label = multi_label
        self.exact_labels = exact_labels
        self.classes = classes
        self.target_accuracy = target_accuracy
        self.recipe = recipe
        self.options = options
        self.max_length = max_length
        self.long_texts = long_texts
        self.layers = layers
        self.prompt = prompt
        self.precision = precision
        self.cache = cache
        self.seed = seed
        self.strategy = strategy

    def fit(
        self,
        X: Texts | Source = None,
        y: Labels = None,
        *,
        columns: Columns | None = None,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        unlabelled: Texts | Source = None,
        unlabeled: Texts | Source = None,
        validation_data: Labelled = None,
        test_data: Labelled = None,
        callbacks: Sequence["keras.callbacks.Callback"] | None = None,
        report: PathLike | None = None,
        overwrite: bool = False,
    ) -> Self:
        """Trains on texts and labels, or on a labelled source.

        A source is a file, a folder, `tfds:NAME`, a `tf.data` data set, or a table of pandas,
        polars, Arrow or Hugging Face. Its `columns` are found unless named. A TFDS set brings its
        official validation and test rows.

        For several labels in a row, `y` is lists of them or a 0/1 matrix. A one-hot matrix is one
        label in each row. Rows with the same value in `groups` are held out together.
        `validation_data` and `test_data` are each
        `(texts, labels)` or a labelled source, and the second is only scored, at the end.
        `unlabelled`, in either spelling, is more texts to learn from. With `classes`, `X` may be
        left out. `sample_weight` says how much each row counts.
        `report` is where to write a page about the model.
        """
        config, backbone, runtime = self.configs()
        backbone = dataclasses.replace(backbone, backbone=self.backbone or config.backbone())
        train = self.examples(X, y, columns, whole_rows=bool(report))
        train = train.with_groups(groups).with_weights(sample_weight)
        unlabelled = unlabeled if unlabelled is None else unlabelled
        data = TrainingData(train, validation_data, test_data, None, None, self.classes, unlabelled)
        inputs = source_paths(X, validation_data, test_data, unlabelled, self.classes)
        files = reports.report_files(report, inputs, overwrite, bool(len(train) or data.held_out))
        data.report_overlap()
        if len(train):
            run = train_model(data, config, backbone, runtime, callbacks)
        else:
            run = model_from_names(data, config, backbone, runtime)
        self.model_ = run.model
        # Checking takes seconds, so it waits until the model leaves this process.
        self._export_check: Examples | None = sample_for_export(data)
        self.history_ = run.result.history
        self.extraction_ = {use: rows.report for use, rows in run.features.items()}
        if files:
            reports.model_report.report_training(run, files)
        return self

    def examples(
        self, X: Texts | Source, y: Labels, columns: Columns | None = None, whole_rows: bool = False
    ) -> Examples:
        """The rows as `fit` reads them."""
        if self.multi_label is not None:
            columns = dataclasses.replace(columns or Columns(), multi_label=self.multi_label)
        if self.exact_labels:
            columns = dataclasses.replace(columns or Columns(), exact_labels=True)
        if X is None and self.classes is not None:
            return Examples([], columns=columns or Columns(), source="the list of classes")
        rows = load_examples(X, y, columns, whole_rows=whole_rows)
        return dataclasses.replace(rows, matrix_classes=None) if y is None else rows

    def configs(self) -> tuple[TrainingConfig, BackboneConfig, Runtime]:
        """The settings, checked without TensorFlow."""
        settings = self.get_params()
        if self.fine_tune is not None:
            settings["options"] = {**(self.options or {}), "fine_tune": self.fine_tune}
        return (
            pick(TrainingConfig, settings),
            pick(BackboneConfig, settings),
            pick(Runtime, settings),
        )

    def plan(self) -> tuple[HeadEntry, Recipe]:
        """The head and the recipe of `fit`."""
        return self.configs()[0].plan()

    def wanted_decision(self, train: Examples, classes: Sequence[Label]) -> Decision:
        """What the settings fix of the decision rule, before any row is predicted."""
        return self.configs()[0].decision(train, classes)

    def open_store(self, backbone: PathLike | None = None, whole: bool = False) -> FeatureStore:
        """With `whole`, the backbone keeps all its layers."""
        _, config, runtime = self.configs()
        name, layers = backbone or config.backbone, None if whole else self.layers
        return open_store(dataclasses.replace(config, backbone=name, layers=layers), runtime)

    @classmethod
    def from_model(cls, model: TrainedModel) -> Self:
        """Its settings are the model's, so that fitting a clone of it does the same again."""
        facts, runtime = model.manifest.training, model.backbone.runtime
        address = model.backbone.checkpoint.short_address
        config = dataclasses.replace(model.backbone.config, backbone=address)
        settings = {**vars(config), "prompt": config.prompt or None}
        settings |= {key: facts[key] for key in _RECORDED_SETTINGS if key in facts}
        for key in facts.keys() & {"class_weight", "classes"}:  # A mapping is recorded as pairs.
            settings[key] = dict(facts[key]) if isinstance(facts[key], list) else facts[key]
        classifier = cls(
            model.manifest.head,
            min_confidence=0 if "target_accuracy" in facts else model.decision.min_confidence,
            recipe=Recipe(**facts["recipe"]) if facts.get("recipe") else "default",
            precision=runtime.precision,
            cache=runtime.cache,
            exact_labels=model.manifest.columns.exact_labels,
            **settings,
        )
        classifier.model_ = model
        return classifier

    @classmethod
    def from_head(cls, head: "keras.Model", features: Features) -> Self:
        """A classifier of raw text, from a copy of a head that was trained on `features`."""
        return cls.from_model(TrainedModel.from_head(head, features))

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
        return cls.from_model(TrainedModel.load(path, backbone, precision, cache))

    classes_ = property(lambda self: as_labels(self.manifest_.classes))
    head_ = property(lambda self: self._model.head)
    backbone_ = property(lambda self: self._model.backbone)
    manifest_ = property(lambda self: self._model.manifest)
    scores_ = property(lambda self: self.manifest_.scores)
    decision_ = property(lambda self: self._model.decision)

    @property
    def feature_names_in_(self) -> np.ndarray:
        if not self.manifest_.columns.texts:
            raise AttributeError("feature_names_in_ needs training texts in named columns.")
        return np.array(self.manifest_.columns.texts, object)

    @property
    def no_answer_(self) -> Label:
        """It has the classes' type, since scikit-learn's metrics take no None among labels."""
        classes = self.classes_
        return "" if isinstance(classes[0], str) else min(-1, int(classes.min()) - 1)

    def predict_proba(self, X: Texts | Source) -> np.ndarray:
        """Probabilities, `[rows, classes]`. The cache is read, and never written."""
        return self._model.predict_proba(self._model.texts(X))

    def predict(self, X: Texts | Source) -> np.ndarray:
        """A label for each row, or `no_answer_` below `min_confidence`.

        Several labels come as lists. If `y` was a 0/1 matrix, so is the result.
        """
        predicted = self.decision_.predictions(self.predict_proba(X))
        if self.manifest_.indicator:
            return self.decision_.task.indicators(predicted, len(self.classes_)).astype(int)
        if self.decision_.min_confidence and not self.decision_.multi_label:
            return np.where(predicted == UNSEEN, self.no_answer_, self.classes_[predicted])
        return self.decision_.task.decode(predicted, self.classes_)

    def predict_top(self, X: Texts | Source, k: int = 3) -> tuple[np.ndarray, np.ndarray]:
        """Each row's first `k` classes, and their probabilities."""
        check_value("top_k", k, Count)
        probabilities = self.predict_proba(X)
        numbers = self.decision_.ranked(probabilities, k)
        return self.classes_[numbers], np.take_along_axis(probabilities, numbers, axis=1)

    def predict_table(self, data: Source, top_k: int = 1) -> Table:
        """A source's rows with `prediction` and `confidence`, made as `read()` asks for them."""
        if not isinstance(data, RowsToPredict):
            data = RowsToPredict(data, preferred=self.manifest_.columns)
        return self._model.predict_table(data, top_k)

    def predict_file(
        self,
        data: Source,
        out: PathLike,
        *,
        top_k: int = 1,
        columns: Columns | None = None,
        dialect: Dialect | None = None,
        escape_formulas: bool = True,
        overwrite: bool = False,
    ) -> int:
        """Streams a source of any length into `out`, with its labels. Returns the row count.

        `escape_formulas` puts a quote before each CSV or TSV cell that a spreadsheet would run.
        """
        file = table_file(out, source_paths(data), overwrite)
        rows = RowsToPredict(data, columns, self.manifest_.columns, dialect)
        save_table(self.predict_table(rows, top_k), file, escape_formulas)
        return rows.count or 0

    def explain(
        self,
        X: Texts | Source,
        examples: Labelled = None,
        neighbours: int = 3,
        report: PathLike | None = None,
        overwrite: bool = False,
    ) -> "explanation.Explanations":
        """For each row, every word's weight. A notebook shows them highlighted.

        With `examples`, which are `(texts, labels)` or a labelled source, each row also gets the
        `neighbours` most similar of those. `report` is where to write them as a page.
        """
        model = self._model
        page = reports.page_file(report, source_paths(X, examples), overwrite) if report else None
        if examples is not None:
            examples = load_labelled(examples, model.manifest.columns, "train")
        found = explanation.explain(model, model.texts(X), examples, neighbours)
        if page:
            reports.write_explanations_page(found, page)
        return found

    def suggest(
        self,
        data: Texts | Source,
        rows: int = 100,
        out: PathLike | None = None,
        overwrite: bool = False,
    ) -> np.ndarray:
        """The positions of the `rows` that are most worth labelling next, the least certain first.

        `out` gets those rows with the model's guess and an empty label, to fill in and train on.
        """
        model, suggestions = self._model, ct.model.suggestions
        file = table_file(out, source_paths(data), overwrite) if out else None
        if not is_source(data):
            data = Table.of_texts(*as_examples(data).text_columns)
        pool = RowsToPredict(data, preferred=model.manifest.columns)
        chosen = suggestions.suggest(model, pool, rows, self.seed)
        if file:
            save_table(suggestions.to_label(model, pool, chosen), file)
        return np.array([each.position for each in chosen])

    def evaluate(
        self,
        X: Texts | Source,
        y: Labels = None,
        *,
        top_k: int = 1,
        report: PathLike | None = None,
        unknown_label: Label | None = None,
        overwrite: bool = False,
    ) -> Scores:
        """Scores texts and labels, or a labelled source: `accuracy`, `macro_f1`, `rows` and more.

        If some rows are training rows or their near copies, `unseen` has the scores of the others.
        Rows with the `unknown_label` are right if they get no answer.
        """
        model = self._model
        files = reports.report_files(report, source_paths(X), overwrite)
        data = X if y is None else (model.texts(X), y)
        examples = load_labelled(data, model.manifest.columns, whole_rows=bool(report))
        if files:
            return reports.model_report.report_evaluation(
                model, examples, top_k, files, unknown_label
            )
        return model.evaluate(examples, top_k, unknown_label=unknown_label)

    def score(
        self, X: Texts | Source, y: Labels = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Accuracy, with no floor on confidence. With several labels, a row needs all right."""
        model, decision = self._model, self.decision_
        classes = model.manifest.classes
        examples = load_labelled(X if y is None else (model.texts(X), y), model.manifest.columns)
        examples = scorable(examples, decision.task, classes).with_weights(sample_weight)
        chosen = decision.choose(model.predict_proba(examples))
        agreement = decision.task.agreement(examples.targets(classes), chosen, len(classes))
        return agreement.score("accuracy", None if sample_weight is None else examples.weights)

    def distill(self, data: Texts | Source, test_data: Labelled = None) -> Self:
        """A new, tiny classifier that imitates this one on the texts in `data`.

        It needs no backbone. Its `scores_` has those for `test_data`.
        """
        texts, test = read_inputs(self.manifest_, data, test_data)
        return self.from_model(distillation.distill(self._model, texts, test, self.seed))

    def check_precision(self, data: Texts | Source, precision: str = "float32") -> dict[str, Any]:
        """Compares the labels in `precision` with those in the training precision, on a sample.

        The result is kept with the model, and an export in that precision reports it.
        """
        self.model_ = self._model.with_precision_check(self._model.texts(data), precision)
        return self.manifest_.precision_checks[
            self.backbone_.with_runtime(precision=precision).precision
        ]

    def save(self, path: PathLike) -> None:
        """Writes a model folder. An existing model is replaced whole or not at all."""
        self._checked().save(path)

    def export(self, path: PathLike, precision: str = "float32", top_k: int = 1) -> Path:
        """Writes the next version for TF Serving under `path`, and returns its folder."""
        return self._checked().export(path, precision, top_k)

    def _checked(self) -> TrainedModel:
        if rows := getattr(self, "_export_check", None):
            self.model_ = self.model_.checked_for_export(rows)
        return self._model

    @property
    def _model(self) -> TrainedModel:
        """`model_`, under the two settings that may change after `fit`."""
        check_is_fitted(self, "model_")
        model = self.model_
        is_tuned = self.target_accuracy is not None and not self.min_confidence
        floor = model.decision.min_confidence if is_tuned else self.min_confidence
        if (model.decision.min_confidence, model.backbone.runtime.cache) == (floor, self.cache):
            return model
        return model.with_min_confidence(floor).with_runtime(cache=self.cache)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        state.pop("_export_check", None)  # It is made of the user's texts.
        if "model_" in state:
            state["model_"] = pickling.to_state(self.model_)
        if "extraction_" in state:
            state["extraction_"] = {use: vars(report) for use, report in self.extraction_.items()}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "manifest_" in state:
            parts = [state.pop(name) for name in ("head_", "backbone_", "manifest_", "classes_")]
            state["model_"] = pickling.from_release_0_1(*parts[:3])
        elif "model_" in state:
            state["model_"] = pickling.from_state(state["model_"])
            for use, report in state.get("extraction_", {}).items():
                state["extraction_"][use] = ExtractionReport(**report)
        later = dict.fromkeys(["prompt", "multi_label", "classes", "target_accuracy"])
        super().__setstate__({**later, "exact_labels": False, **state})

    def __sklearn_clone__(self) -> Self:
        """A strategy stands for devices, and is shared and not copied."""
        settings = {name: value for name, value in self.get_params().items() if name != "strategy"}
        clone = type(self)(**copy.deepcopy(settings), strategy=self.strategy)
        if hasattr(self, "_metadata_request"):  # What `set_fit_request` and its like have set.
            clone._metadata_request = self._get_metadata_request()
        return clone

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = True
        tags.classifier_tags.multi_label = True
        return tags
