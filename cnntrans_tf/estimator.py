"""What the scikit-learn estimators share: their face of `train_model` and `TrainedModel`."""

import copy
import dataclasses
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

import cnntrans_tf as ct
from cnntrans_tf import distillation, explanation, migrations, reports
from cnntrans_tf.backbone.config import BackboneConfig
from cnntrans_tf.data import Columns, Dialect, Examples, as_examples, load_examples
from cnntrans_tf.data.columns import parts
from cnntrans_tf.data.examples import Texts
from cnntrans_tf.data.labels import Label, Labels
from cnntrans_tf.data.opening import Source, is_source
from cnntrans_tf.data.reading import Labelled, load_labelled, source_paths
from cnntrans_tf.data.rows_to_predict import RowsToPredict
from cnntrans_tf.data.table import Table
from cnntrans_tf.distillation.inputs import read_inputs
from cnntrans_tf.errors import InputError, option
from cnntrans_tf.metrics.scores import Scores
from cnntrans_tf.model.config import TrainingConfig
from cnntrans_tf.model.folder import checked_model
from cnntrans_tf.model.manifest import PrecisionCheck
from cnntrans_tf.model.precision_check import sample_for_export
from cnntrans_tf.model.predictions import PREDICTION
from cnntrans_tf.model.trained_model import TrainedModel
from cnntrans_tf.model.training_run import train_model
from cnntrans_tf.recipe import Recipe
from cnntrans_tf.records import Features
from cnntrans_tf.records.filling import ExtractionReport
from cnntrans_tf.reports.pages import result_files
from cnntrans_tf.reports.tables import save_table, table_file
from cnntrans_tf.runtime.placement import Strategy
from cnntrans_tf.runtime.settings import Runtime
from cnntrans_tf.runtime.validation import pick
from cnntrans_tf.storage.paths import PathLike
from cnntrans_tf.tasks import MULTI_LABEL
from cnntrans_tf.tasks.ordinal import ORDINAL
from cnntrans_tf.tasks.regression import REGRESSION
from cnntrans_tf.training.class_names import ClassList
from cnntrans_tf.training.data import TrainingData

if TYPE_CHECKING:
    import keras

    from cnntrans_tf.monitoring.drift import Drift


class TextEstimator(BaseEstimator):
    """A subclass takes its settings as arguments. Those that it does not take have these values."""

    has_classes: ClassVar[bool]
    backbone: PathLike | None
    fine_tune: int | str | None
    options: dict[str, Any] | None
    cache: PathLike | None
    seed: int
    strategy: Strategy
    out_of_scope: float | None
    min_confidence: float = 0.0
    target_accuracy: float | None = None
    unknown_label: Label | None = None
    classes: ClassList = None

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

        Args:
            X: Texts or pairs, or a labelled source: a file, a folder, `tfds:NAME`, a `tf.data` data
                set, or a table of pandas, polars, Arrow or Hugging Face. With `classes`, it may be
                left out.
            y: A label for each text. For several in a row, lists of them or a 0/1 matrix. A
                one-hot matrix is one label in each row.
            columns: A source's columns, where they should not be guessed.
            groups: Rows with the same value are held out together.
            sample_weight: How much each row counts.
            unlabelled: More texts to learn from.
            unlabeled: The same, in the other spelling.
            validation_data: `(texts, labels)` or a labelled source. A TFDS set brings its own.
            test_data: The same, for rows that are only scored, at the end.
            callbacks: Keras's, for a head that trains by gradient.
            report: Where to write a page about the model.
            overwrite: Lets the report replace a file that you made or have edited.
        """
        config, backbone, runtime = configs_of(self)
        backbone = dataclasses.replace(backbone, backbone=self.backbone or config.backbone())
        train = training_rows(self, X, y, columns, whole_rows=bool(report))
        if self.has_classes and not train.task.has_classes:
            raise InputError(
                f"The labels of {train.source} are continuous scores. Use ct.TextRegressor, or if "
                f"each number is a class, insist with {option('single_label')}."
            )
        train = train.with_groups(groups).with_weights(sample_weight)
        unlabelled = unlabeled if unlabelled is None else unlabelled
        data = TrainingData(
            train,
            validation_data,
            test_data,
            None,
            None,
            self.classes,
            unlabelled,
            self.unknown_label,
        )
        inputs = source_paths(X, validation_data, test_data, unlabelled, self.classes)
        files = reports.report_files(report, inputs, overwrite, bool(len(train) or data.held_out))
        data.report_overlap()
        run = train_model(data, config, backbone, runtime, callbacks or ())
        self.model_ = run.model
        # Checking takes seconds, so it waits until the model leaves this process.
        self._export_check: Examples | None = sample_for_export(data)
        self.history_ = run.fitted.history
        self.extraction_ = {use: rows.report for use, rows in run.features.items()}
        if files:
            reports.model_report.report_training(run, files)
        return self

    @classmethod
    def from_head(cls, head: "keras.Model", features: Features) -> Self:
        """A classifier of raw text, from a copy of a head that was trained on `features`."""
        return estimator_for(TrainedModel.from_head(head, features), cls)

    @classmethod
    def load(
        cls,
        path: PathLike,
        *,
        backbone: PathLike | None = None,
        precision: str | None = None,
        cache: PathLike | None = None,
        engine: str = "auto",
    ) -> Self:
        """Opens a model folder.

        Args:
            path: The folder.
            backbone: Where the model's backbone is now, if it has moved.
            precision: By default float32 or int8 for a model trained in it, and otherwise `auto`.
            cache: A cache to read rows from.
            engine: What runs the backbone.
        """
        return estimator_for(TrainedModel.load(path, backbone, precision, cache, engine), cls)

    head_ = property(lambda self: self._model.head.model)
    backbone_ = property(lambda self: self._model.backbone)
    manifest_ = property(lambda self: self._model.manifest)
    scores_ = property(lambda self: self.manifest_.scores)
    decision_ = property(lambda self: self._model.decision)

    @property
    def feature_names_in_(self) -> np.ndarray:
        if not self.manifest_.columns.texts:
            raise AttributeError("feature_names_in_ needs training texts in named columns.")
        return np.array(
            [*self.manifest_.columns.texts, *parts(self.manifest_.columns.extra)], object
        )

    def predict_file(
        self,
        data: Source,
        out: PathLike,
        *,
        top_k: int = 1,
        columns: Columns | None = None,
        dialect: Dialect | None = None,
        prediction_column: str = PREDICTION,
        escape_formulas: bool = True,
        overwrite: bool = False,
    ) -> int:
        """Streams a source of any length into `out`, with its labels. Returns the row count.

        `prediction_column` names the answer.
        `escape_formulas` puts a quote before each CSV or TSV cell that a spreadsheet would run.
        """
        file = table_file(out, source_paths(data), overwrite)
        rows = RowsToPredict(data, columns, self.manifest_.columns, dialect)
        save_table(self._model.predict_table(rows, top_k, prediction_column), file, escape_formulas)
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

    def drift(
        self,
        data: Texts | Source,
        out: PathLike | None = None,
        report: PathLike | None = None,
        overwrite: bool = False,
    ) -> "Drift":
        """Whether texts are still like the training rows. They need no labels.

        `out` gets the groups of new texts, ready for labelling. `report` is where to write a page.
        """
        model = self._model
        files = result_files(out, report, source_paths(data), overwrite)
        pool = RowsToPredict(as_source(data), preferred=model.manifest.columns)
        return ct.monitoring.find_drift(model, pool, files)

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

    def distill(self, data: Texts | Source, test_data: Labelled = None) -> Self:
        """A new, tiny classifier that imitates this one on the texts in `data`.

        It needs no backbone. Its `scores_` has those for `test_data`.
        """
        texts, test = read_inputs(self.manifest_, data, test_data)
        return estimator_for(distillation.distill(self._model, texts, test, self.seed), type(self))

    def check_precision(self, data: Texts | Source, precision: str = "float32") -> PrecisionCheck:
        """Compares the labels in `precision` with those in the training precision, on a sample.

        The result is kept with the model, and an export in that precision reports it.
        """
        self.model_ = self._model.with_precision_check(self._model.texts(data), precision)
        settled = self.model_.in_precision(precision).runtime.engine_and_precision[1]
        return self.manifest_.precision_checks[settled]

    def save(self, path: PathLike) -> None:
        """Writes a model folder. An existing model is replaced whole or not at all."""
        self._checked().save(path)

    def export(
        self,
        path: PathLike,
        precision: str | None = None,
        top_k: int = 1,
        format: str = "savedmodel",
    ) -> Path:
        """Writes the next version under `path`, and returns its folder.

        Args:
            path: Holds the versions.
            precision: By default float32, or in ONNX int8 for a model that was trained in it.
            top_k: How many of the likeliest classes a server also lists.
            format: `savedmodel` for TF Serving, or `onnx` to run anywhere.
        """
        return self._checked().export(path, precision, top_k, format)

    def _score(self, X: Texts | Source, y: Labels, sample_weight: ArrayLike | None) -> float:
        model = self._model
        classes = model.manifest.classes
        examples = load_labelled(X if y is None else (model.texts(X), y), model.manifest.columns)
        examples = model.scorable(examples).with_weights(sample_weight)
        chosen = model.task.choose(model.decision, model.predict_proba(examples))
        agreement = model.task.agreement(examples.targets(classes), chosen, len(classes))
        weights = None if sample_weight is None else examples.weights
        return agreement.score(model.task.compared[0], weights)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = True
        return tags

    def _checked(self) -> TrainedModel:
        if rows := getattr(self, "_export_check", None):
            self.model_ = self.model_.checked_for_export(rows)
        return self._model

    @property
    def _model(self) -> TrainedModel:
        """`model_`, under the three settings that may change after `fit`."""
        check_is_fitted(self, "model_")
        model = self.model_
        if self.out_of_scope is not None:
            model = model.with_out_of_scope(self.out_of_scope)
        elif self.unknown_label is None:
            model = model.with_out_of_scope(0.0)
        is_tuned = self.target_accuracy is not None and not self.min_confidence
        floor = model.decision.min_confidence if is_tuned else self.min_confidence
        if (model.decision.min_confidence, model.runtime.cache) == (floor, self.cache):
            return model
        return model.with_min_confidence(floor).with_runtime(cache=self.cache)

    def __getstate__(self) -> dict[str, Any]:
        """The model goes in as its folder's files, so that it survives any move of our code."""
        state = dict(super().__getstate__())
        state.pop("_export_check", None)  # It is made of the user's texts.
        if "model_" in state:
            state["model_"] = {
                "files": _files_of(self.model_),
                "precision": self.model_.runtime.precision,
            }
        if "extraction_" in state:
            state["extraction_"] = {use: vars(report) for use, report in self.extraction_.items()}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = migrations.estimator_state(state) if self.has_classes else state
        if "model_" in state:
            stored = checked_model(Path("the pickle"), state["model_"]["files"].__getitem__)
            state["model_"] = TrainedModel.load(stored, precision=state["model_"]["precision"])
        for use, report in state.get("extraction_", {}).items():
            state["extraction_"][use] = ExtractionReport(**report)
        super().__setstate__(state)

    def __sklearn_clone__(self) -> Self:
        """A strategy stands for devices, and is shared and not copied."""
        settings = {name: value for name, value in self.get_params().items() if name != "strategy"}
        clone = type(self)(**copy.deepcopy(settings), strategy=self.strategy)
        if hasattr(self, "_metadata_request"):  # What `set_fit_request` and its like have set.
            clone._metadata_request = self._get_metadata_request()
        return clone


Estimator = TypeVar("Estimator", bound=TextEstimator)


def configs_of(estimator: TextEstimator) -> tuple[TrainingConfig, BackboneConfig, Runtime]:
    """Its settings, checked without TensorFlow."""
    settings = estimator.get_params()
    if estimator.fine_tune is not None:
        settings["options"] = {**(estimator.options or {}), "fine_tune": estimator.fine_tune}
    return pick(TrainingConfig, settings), pick(BackboneConfig, settings), pick(Runtime, settings)


def training_rows(
    estimator: TextEstimator,
    X: Texts | Source,
    y: Labels,
    columns: Columns | None = None,
    whole_rows: bool = False,
) -> Examples:
    """The rows as its `fit` reads them."""
    settings = estimator.get_params() | ({} if estimator.has_classes else {"task": REGRESSION.name})
    own = {name: settings.get(name) for name in ("multi_label", "task", "order", "extra")}
    own["exact_labels"] = settings.get("exact_labels") or None
    if given := {name: value for name, value in own.items() if value is not None}:
        columns = dataclasses.replace(columns or Columns(), **given)
    if X is None and estimator.classes is not None:
        return Examples([], columns=columns or Columns(), source="the list of classes")
    rows = load_examples(X, y, columns, whole_rows=whole_rows)
    return dataclasses.replace(rows, matrix_classes=None) if y is None else rows


def estimator_for(model: TrainedModel, kind: type[Estimator]) -> Estimator:
    """Its settings are the model's, so that fitting a clone of it does the same again."""
    if kind.has_classes != model.task.has_classes:
        wanted = "Classifier" if model.task.has_classes else "Regressor"
        raise InputError(f"This is a {model.task.name} model. Use ct.Text{wanted}.")
    record = model.manifest.training
    weights = record.class_weight
    columns = model.manifest.columns
    settings = {
        "head": model.manifest.head,
        "budget": record.budget,
        "metric": record.metric,
        "class_weight": dict(weights) if isinstance(weights, list) else weights,
        "min_confidence": model.decision.min_confidence if record.target_accuracy is None else 0,
        "target_accuracy": record.target_accuracy,
        "out_of_scope": model.decision.out_of_scope or record.out_of_scope,
        "unknown_label": record.unknown_label,
        "multi_label": record.task == MULTI_LABEL.name if record.task else None,
        "task": ORDINAL.name if model.task == ORDINAL else None,
        "order": columns.order,
        "extra": columns.extra,
        "exact_labels": columns.exact_labels,
        "classes": dict(record.classes) if record.classes else None,
        "entailment": record.entailment,
        "recipe": Recipe(**record.recipe) if record.recipe else "default",
        "max_length": model.tokenizer.max_length,
        "long_texts": model.tokenizer.long_texts,
        "prompt": model.tokenizer.prompt or record.prompt,
        "precision": model.runtime.precision,
        "cache": model.runtime.cache,
        "seed": record.seed,
        "engine": model.runtime.engine,
    }
    if model.backbone:
        settings["backbone"] = model.backbone.checkpoint.short_address
        settings["layers"] = model.backbone.layers
    estimator = pick(kind, settings)
    estimator.model_ = model
    return estimator


def as_source(data: Texts | Source) -> Source:
    return data if is_source(data) else Table.of_texts(*as_examples(data).text_columns)


def _files_of(model: TrainedModel) -> dict[str, bytes]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model")
        ct.model.head_files.save_model(path, model.manifest, model.head.model, model.tokenizer)
        return {file.name: file.read_bytes() for file in path.iterdir()}
