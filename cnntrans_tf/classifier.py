"""`TextClassifier`, which joins the stages. It loads TensorFlow only after its checks."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from cnntrans_tf import metrics
from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.backbone.checkpoint import DEFAULT_BACKBONE
from cnntrans_tf.catalogue import DEFAULT_HEAD, HeadEntry, entry_for, find_head
from cnntrans_tf.data import as_examples, load_examples
from cnntrans_tf.data.checks import check_held_out, check_pairing, report_lone_classes
from cnntrans_tf.data.examples import as_labels
from cnntrans_tf.data.labels import check_scorable, encode_labels, training_classes
from cnntrans_tf.data.reading import load_labelled
from cnntrans_tf.errors import InputError
from cnntrans_tf.recipe import Recipe, check_seed
from cnntrans_tf.records import Features, FeatureSpec, FeatureStore
from cnntrans_tf.records.extraction import extract_examples
from cnntrans_tf.records.passing import stream_features
from cnntrans_tf.saving.manifest import Manifest, read_manifest
from cnntrans_tf.serving.export import export_model

if TYPE_CHECKING:
    import keras

PathLike = str | os.PathLike[str]


class TextClassifier(ClassifierMixin, BaseEstimator):
    """A head on a backbone, as a scikit-learn estimator of texts or pairs of texts.

    Args:
        head: A name from the catalogue, a published architecture or a configuration file.
        backbone: A Hugging Face name, a KerasHub preset or a folder.
        fine_tune: How many of the backbone's top layers train with the head, or `all`. By default
            it is frozen, unless the head's configuration or the recipe says otherwise.
        recipe: `default`, `paper` or a `Recipe`.
        options: Changes to the recipe's fields and the head's arguments, such as `{"epochs": 3}`.
        max_length: Tokens kept of each row. By default 512, or the backbone's limit if lower.
        precision: The backbone's: `auto`, `float32`, `bfloat16` or `float16`.
        cache: The cache's folder. By default `$CNNTRANS_CACHE`, or else `./tfrecords`.
        seed: Seeds the split, the first weights, the order of rows and the dropout.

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
        recipe: str | Recipe = "default",
        options: dict[str, Any] | None = None,
        max_length: int | None = None,
        precision: str = "auto",
        cache: PathLike | None = None,
        seed: int = 0,
    ) -> None:
        self.head = head
        self.backbone = backbone
        self.fine_tune = fine_tune
        self.recipe = recipe
        self.options = options
        self.max_length = max_length
        self.precision = precision
        self.cache = cache
        self.seed = seed

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        validation_data: Any = None,
        test_data: Any = None,
        callbacks: Sequence["keras.callbacks.Callback"] | None = None,
    ) -> Self:
        """Trains on texts and labels, or on a labelled file.

        `validation_data` and `test_data` are each `(texts, labels)` or a labelled file. Without
        the first, a share of the rows is held out. The second is only scored, at the end.
        """
        entry, recipe = self.plan()
        train = load_examples(X, y)
        classes = training_classes(train)
        given = {"validation": validation_data, "test": test_data}
        held = {name: load_labelled(v, train.columns) for name, v in given.items() if v is not None}
        overlap = {name: check_held_out(rows, train, classes) for name, rows in held.items()}
        if "validation" not in held and recipe.validation_fraction:
            report_lone_classes(train)
        store = FeatureStore(Backbone(self.backbone, self.max_length, self.precision), self.cache)

        from cnntrans_tf import training
        from cnntrans_tf.heads.inputs import input_names
        from cnntrans_tf.saving.folder import portable_copy

        spec = FeatureSpec(*store.backbone.shape, classes)
        head = training.build_head(entry, spec, recipe, self.seed, store.backbone)
        if entry.module:
            portable_copy(head)  # A user's head that cannot be saved fails before the long work.
        sets = {"train": train, **held}
        features = {
            name: extract_examples(rows, store, classes, input_names(head))
            for name, rows in sets.items()
        }
        result = training.fit(
            head,
            features["train"],
            features.get("validation"),
            recipe=recipe,
            seed=self.seed,
            callbacks=callbacks,
        )
        head = portable_copy(head)
        scores: dict[str, Any] = {"validation": None, "test": None}
        for name, rows in {"validation": result.validation, "test": features.get("test")}.items():
            if rows is not None:
                selected = name == "validation" and result.selected
                scores[name] = training.held_out_score(head, rows, selected, overlap.get(name, 0))
        run = {"rows": result.rows, "steps": result.steps, "seconds": result.seconds}
        settings = {"recipe": dataclasses.asdict(recipe), "seed": self.seed}
        manifest = _manifest(
            entry.name, entry.module, features["train"], {**run, **settings}, scores
        )
        self._adopt(head, store.backbone, manifest)
        self.history_ = result.history
        self.extraction_ = {name: rows.report for name, rows in features.items()}
        return self

    def plan(self) -> tuple[HeadEntry, Recipe]:
        """The head and the recipe of `fit`. It checks the settings without TensorFlow."""
        check_seed(self.seed)
        entry = find_head(self.head)
        tuning = {} if self.fine_tune is None else {"fine_tune": self.fine_tune}
        return entry, entry.recipe(self.recipe, {**(self.options or {}), **tuning})

    def reads(self, backbone: Backbone) -> tuple[str, ...]:
        """The features that `fit` would need of that backbone."""
        from cnntrans_tf.heads.inputs import input_names
        from cnntrans_tf.training import build_head

        entry, recipe = self.plan()
        return input_names(build_head(entry, FeatureSpec(*backbone.shape, 2), recipe, 0, backbone))

    @classmethod
    def from_head(
        cls, head: "keras.Model", features: Features, training: dict[str, Any] | None = None
    ) -> Self:
        """A classifier of raw text, from a copy of a head that was trained on `features`.

        `training` is any JSON to keep in the model folder about how it was trained.
        """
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
            precision=store.backbone.requested_precision,
            cache=store.root,
        )
        scores = {"validation": None, "test": None}
        manifest = _manifest(classifier.head, None, features, training or {}, scores)
        classifier._adopt(portable_copy(head), store.backbone, manifest)
        return classifier

    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities, `[rows, classes]`. The cache is read, and never written."""
        check_is_fitted(self)
        examples = as_examples(X)
        check_pairing(examples, self.manifest_.paired)
        from cnntrans_tf.heads.inputs import input_names, probabilities

        result = np.empty((len(examples), len(self.classes_)), np.float32)
        store = FeatureStore(self.backbone_, self.cache)
        for rows, batch in stream_features(examples, store, input_names(self.head_)):
            result[rows] = probabilities(self.head_, batch)
        return result

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def evaluate(self, X: Any, y: Any = None) -> dict[str, Any]:
        """Scores texts and labels, or a labelled file: `accuracy`, `macro_f1`, `rows` and more."""
        check_is_fitted(self)
        examples = load_labelled(X if y is None else (X, y), self.manifest_.columns)
        check_scorable(examples, self.manifest_.classes)
        assert examples.labels is not None
        truth = encode_labels(examples.labels, self.manifest_.classes)
        predicted = self.predict_proba(examples).argmax(axis=1)
        return metrics.score(truth, predicted, self.manifest_.classes)

    def save(self, path: PathLike) -> None:
        """Writes a model folder. An existing model is replaced whole or not at all."""
        check_is_fitted(self)
        from cnntrans_tf.saving.folder import save_model

        save_model(path, self.manifest_, self.head_)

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
            precision: By default float32 for a model trained in it, and otherwise `auto`.
            cache: A cache to read rows from.
        """
        manifest = read_manifest(path)
        saved = manifest.backbone
        precision = precision or ("float32" if saved["precision"] == "float32" else "auto")
        found = Backbone(backbone or saved["name"], saved["max_length"], precision)
        if found.checkpoint.fingerprint != saved["fingerprint"]:
            raise InputError(
                f"{path} was trained on other weights or another vocabulary than those now in "
                f"{found.checkpoint.name}. Give the original with --backbone, or train again."
            )
        from cnntrans_tf.heads.inputs import check_head
        from cnntrans_tf.saving.folder import load_head

        head = load_head(path, manifest, found.checkpoint.architecture)
        check_head(head, FeatureSpec(*found.shape, manifest.classes))
        recipe = manifest.training.get("recipe")
        classifier = cls(
            manifest.head,
            found.checkpoint.name,
            recipe=Recipe(**recipe) if recipe else "default",
            max_length=found.max_length,
            precision=precision,
            cache=cache,
            seed=manifest.training.get("seed", 0),
        )
        moved = {**saved, "name": found.checkpoint.name}
        classifier._adopt(head, found, dataclasses.replace(manifest, backbone=moved))
        return classifier

    def export(self, path: PathLike, precision: str = "float32") -> Path:
        """Writes the next version for TF Serving under `path`, and returns its folder."""
        check_is_fitted(self)
        backbone = self.backbone_.with_precision(precision)
        return export_model(
            path, backbone, self.head_, self.manifest_.classes, self.manifest_.paired
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = True
        return tags

    def _adopt(self, head: "keras.Model", backbone: Backbone, manifest: Manifest) -> None:
        self.head_ = head
        self.backbone_ = backbone
        self.manifest_ = manifest
        self.classes_ = as_labels(manifest.classes)
        self.scores_ = manifest.scores


def _manifest(
    head: str, module: str | None, features: Features, training: dict[str, Any], scores: Any
) -> Manifest:
    origin = features.origin
    assert origin is not None
    backbone = origin.store.backbone.describe()
    classes = list(features.classes)
    paired, columns = origin.examples.pairs is not None, origin.examples.columns
    return Manifest(head, module, backbone, classes, paired, columns, training, scores)
