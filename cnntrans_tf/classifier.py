"""`TextClassifier`: the scikit-learn estimator of classes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

import cnntrans_tf as ct
from cnntrans_tf import migrations
from cnntrans_tf.catalogue import DEFAULT_HEAD
from cnntrans_tf.data.examples import Texts
from cnntrans_tf.data.labels import Label, Labels, as_labels
from cnntrans_tf.data.opening import Source
from cnntrans_tf.data.reading import source_paths
from cnntrans_tf.data.rows_to_predict import RowsToPredict
from cnntrans_tf.estimator import TextEstimator, as_source
from cnntrans_tf.model.config import ClassWeight
from cnntrans_tf.recipe import Recipe
from cnntrans_tf.reports.tables import save_table, table_file
from cnntrans_tf.runtime.placement import Strategy
from cnntrans_tf.runtime.validation import Count, check_value
from cnntrans_tf.storage.paths import PathLike
from cnntrans_tf.tasks.task import UNSEEN
from cnntrans_tf.training.class_names import ClassList


class TextClassifier(ClassifierMixin, TextEstimator, migrations.OpensFirstPickles):
    """A head on a backbone, as a scikit-learn estimator of texts or pairs of texts.

    Of several workers, only the chief writes a report, a model or an export. A method's `overwrite`
    lets its output replace a file that you made or have edited.

    Args:
        head: A name from the catalogue, a published architecture or a configuration file.
        backbone: A Hugging Face name, a KerasHub preset or a folder. With None, the head `auto`
            chooses one, and any other head gets BERT-base.
        fine_tune: How many of the backbone's top layers train with the head, or `all`.
        budget: The time after extraction, such as `20m`. The head `auto` spends it on fine-tuning.
        metric: What the labels are chosen for: `accuracy`, `macro-f1` or `micro-f1`.
        class_weight: `balanced`, or what a right answer is worth in each class.
        min_confidence: Below this probability, the model gives no label.
        target_accuracy: Sets `min_confidence` so that the answered rows reach this accuracy.
        out_of_scope: Gives no answer to a text that is unlike the training rows, at the cost of
            this share of ordinary texts, such as 0.05.
        unknown_label: Rows with this label are examples of what to leave unanswered.
        multi_label: Whether a row may have several labels. With None, the labels decide.
        task: `single-label`, `multi-label` or `ordinal`. With None, the labels decide.
        order: For the task `ordinal`, the classes from the lowest. Numbers need none.
        extra: Numeric, categorical and yes-or-no columns to use beside the text. X is then a frame.
        exact_labels: Keeps a file's spellings such as `US` and `us` apart.
        classes: A list of their names, a description for each, or a file of both.
        entailment: With `classes` and unlabelled texts, the checkpoint that guesses some of their
            labels, or `none`. By default DeBERTa-v3, if the texts are English.
        recipe: `default`, `paper` or a `Recipe`.
        options: Changes to the recipe's fields and the head's arguments, such as `{"epochs": 3}`.
        max_length: Tokens kept of each row. `BackboneConfig` has more on this and the next three.
        long_texts: `truncate`, or `windows` to run a long text in parts and pool them.
        layers: Runs only so many of the backbone's first layers, or with `auto` as few as will do.
        prompt: Goes before each text. By default, the one that the checkpoint declares.
        precision: The backbone's. `Runtime` has more on this and the rest.
        cache: The cache's folder.
        seed: Seeds the split, the first weights, the order of rows and the dropout.
        strategy: The devices, by a name such as `mirrored` or as a `tf.distribute.Strategy`.
        engine: What runs the frozen backbone: `tensorflow`, `onnxruntime` or `openvino`.

    Example:
        ```python
        clf = ct.TextClassifier().fit(texts, labels)
        clf.predict(["Where is my parcel?"])
        clf.save("model")
        ```

    Attributes:
        classes_: The classes, in the order of the columns of `predict_proba`.
        feature_names_in_: The texts' columns, if they had names. A frame to predict needs them.
        no_answer_: What `predict` gives in place of a withheld answer: '' or, among numbers, -1.
        head_: The Keras model, in float32.
        scores_: `validation` and `test`, each as `evaluate` gives it, or None.
        history_: Keras's training history.
        extraction_: What `fit` computed, found cached and truncated, for each set of rows.
    """

    has_classes = True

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
        out_of_scope: float | None = None,
        unknown_label: Label | None = None,
        multi_label: bool | None = None,
        task: str | None = None,
        order: Sequence[Label] | str | None = None,
        extra: Sequence[str] | str | None = None,
        exact_labels: bool = False,
        classes: ClassList = None,
        entailment: PathLike = "auto",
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
        engine: str = "auto",
    ) -> None:
        self.head = head
        self.backbone = backbone
        self.fine_tune = fine_tune
        self.budget = budget
        self.metric = metric
        self.class_weight = class_weight
        self.min_confidence = min_confidence
        self.multi_label = multi_label
        self.task = task
        self.order = order
        self.extra = extra
        self.exact_labels = exact_labels
        self.classes = classes
        self.entailment = entailment
        self.target_accuracy = target_accuracy
        self.out_of_scope = out_of_scope
        self.unknown_label = unknown_label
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
        self.engine = engine

    classes_ = property(lambda self: as_labels(self.manifest_.classes))

    @property
    def no_answer_(self) -> Label:
        """It has the classes' type, since scikit-learn's metrics take no None among labels."""
        classes = self.classes_
        return "" if isinstance(classes[0], str) else min(-1, int(classes.min()) - 1)

    def predict_proba(self, X: Texts | Source) -> np.ndarray:
        """Probabilities, `[rows, classes]`. The cache is read, and never written."""
        return self._model.predict_proba(self._model.texts(X))

    def predict(self, X: Texts | Source) -> np.ndarray:
        """A label for each row, or `no_answer_` where the model withholds it.

        Several labels come as lists. If `y` was a 0/1 matrix, so is the result.
        """
        model = self._model
        task = model.task
        predicted = task.answer(model.decision, model.predict(model.texts(X)))
        if self.manifest_.indicator:
            return task.indicators(predicted, len(self.classes_)).astype(int)
        if model.decision.withholds and task.is_exclusive:
            return np.where(predicted == UNSEEN, self.no_answer_, self.classes_[predicted])
        return task.decode(predicted, self.classes_)

    def predict_top(self, X: Texts | Source, k: int = 3) -> tuple[np.ndarray, np.ndarray]:
        """Each row's first `k` classes, and their probabilities."""
        check_value("top_k", k, Count)
        probabilities = self.predict_proba(X)
        numbers = self.decision_.ranked(probabilities, k)
        return self.classes_[numbers], np.take_along_axis(probabilities, numbers, axis=1)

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
        model = self._model
        suggestions = ct.model.suggestions
        file = table_file(out, source_paths(data), overwrite) if out else None
        pool = RowsToPredict(as_source(data), preferred=model.manifest.columns)
        chosen = suggestions.suggest(model, pool, rows, self.seed)
        if file:
            save_table(suggestions.to_label(model, pool, chosen), file)
        return np.array([each.position for each in chosen])

    def score(
        self, X: Texts | Source, y: Labels = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Accuracy, with no floor on confidence. With several labels, a row needs all right."""
        return self._score(X, y, sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
