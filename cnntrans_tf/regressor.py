"""`TextRegressor`: the scikit-learn estimator of scores."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from cnntrans_tf.catalogue import DEFAULT_HEAD
from cnntrans_tf.data.examples import Texts
from cnntrans_tf.data.labels import Labels
from cnntrans_tf.data.opening import Source
from cnntrans_tf.errors import InputError
from cnntrans_tf.estimator import TextEstimator
from cnntrans_tf.recipe import Recipe
from cnntrans_tf.runtime.placement import Strategy
from cnntrans_tf.storage.paths import PathLike


class TextRegressor(RegressorMixin, TextEstimator):
    """A head on a backbone, as a scikit-learn estimator of a number for each text or pair.

    Args:
        head: A name from the catalogue, a published architecture or a configuration file.
        backbone: A Hugging Face name, a KerasHub preset or a folder. With None, the head `auto`
            chooses one, and any other head gets BERT-base.
        fine_tune: How many of the backbone's top layers train with the head, or `all`.
        budget: The time after extraction, such as `20m`. The head `auto` spends it on fine-tuning.
        out_of_scope: Gives NaN for a text that is unlike the training rows, at the cost of this
            share of ordinary texts.
        extra: Numeric, categorical and yes-or-no columns to use beside the text. X is then a frame.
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
        regressor = ct.TextRegressor().fit(texts, scores)
        regressor.predict(["A fine film."])
        regressor.predict_interval(["A fine film."])
        ```
    """

    has_classes = False

    def __init__(
        self,
        head: str = DEFAULT_HEAD,
        backbone: PathLike | None = None,
        *,
        fine_tune: int | str | None = None,
        budget: str | float | None = None,
        out_of_scope: float | None = None,
        extra: Sequence[str] | str | None = None,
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
        self.out_of_scope = out_of_scope
        self.extra = extra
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

    def predict(self, X: Texts | Source) -> np.ndarray:
        """A number for each row, or NaN where the model withholds it."""
        model = self._model
        return model.task.answer(model.decision, model.predict(model.texts(X)))[:, 0].astype(float)

    def predict_interval(self, X: Texts | Source) -> np.ndarray:
        """`[rows, 2]`: the ends between which the label lies, nine times in ten."""
        radius = self._model.decision.radius
        if radius is None:
            raise InputError("This model held no rows out, so it has no interval. Give it some.")
        return self.predict(X)[:, None] + [-radius, radius]

    def score(
        self, X: Texts | Source, y: Labels = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """R², with no answer withheld."""
        return self._score(X, y, sample_weight)
