"""`TrainingConfig`: which head to fit, how, and what its labels are chosen for."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from cnntrans_tf.backbone.config import DEFAULT_BACKBONE
from cnntrans_tf.catalogue import DEFAULT_HEAD, HeadEntry, find_head
from cnntrans_tf.catalogue.solved_heads import AUTO, CENTROIDS
from cnntrans_tf.data import Examples
from cnntrans_tf.data.labels import Label
from cnntrans_tf.errors import InputError
from cnntrans_tf.metrics.decision import ClassWeight, wanted_decision
from cnntrans_tf.recipe import Recipe
from cnntrans_tf.runtime.budget import parse_budget
from cnntrans_tf.runtime.validation import Share, check_value
from cnntrans_tf.storage.paths import PathLike
from cnntrans_tf.tasks.decision import Decision


@dataclasses.dataclass(frozen=True)
class TrainingConfig:
    """Making one checks it, and loads no TensorFlow.

    Args:
        head: A name from the catalogue, a published architecture or a configuration file.
        recipe: `default`, `paper` or a `Recipe`.
        options: Changes to the recipe's fields and the head's arguments, such as `{"epochs": 3}`.
        budget: The time after extraction, such as `20m`. The head `auto` spends it on fine-tuning.
        metric: What the labels are chosen for: `auto`, `accuracy`, `macro-f1` or `micro-f1`.
        class_weight: `balanced`, or what a right answer is worth in each class.
        min_confidence: Below this probability, the model gives no label.
        target_accuracy: Sets `min_confidence` so that the answered rows reach this accuracy. One
            that held-out rows cannot assure is refused.
    """

    head: PathLike = DEFAULT_HEAD
    recipe: str | Recipe = "default"
    options: Mapping[str, Any] | None = None
    budget: str | float | None = None
    metric: str = "auto"
    class_weight: ClassWeight = None
    min_confidence: float = 0.0
    target_accuracy: float | None = None

    def __post_init__(self) -> None:
        self.plan()
        self.seconds()
        if self.target_accuracy is not None:
            check_value("target_accuracy", self.target_accuracy, Share)
            if self.min_confidence:
                raise InputError("Give --target-accuracy or --min-confidence, and not both.")

    def plan(self) -> tuple[HeadEntry, Recipe]:
        entry = find_head(self.head)
        return entry, entry.recipe(self.recipe, self.options)

    def backbone(self) -> str:
        """The one to use if none is named. The papers' heads keep the papers' backbone."""
        return "auto" if self.plan()[0].name == AUTO.name else DEFAULT_BACKBONE

    def recorded(self) -> dict[str, Any]:
        """The settings that a model's record keeps, since its decision rule does not show them."""
        weights: object = self.class_weight
        if isinstance(weights, Mapping):  # As pairs, since JSON would turn a number into a string.
            weights = list(weights.items())
        settings = {"class_weight": weights, "target_accuracy": self.target_accuracy}
        return {name: value for name, value in settings.items() if value is not None}

    def check_takes_hints(self) -> None:
        if (name := self.plan()[0].name) not in (AUTO.name, CENTROIDS.name):
            raise InputError(
                f"The head {name!r} learns from labelled rows alone. For --classes and "
                "--unlabelled, use the head auto."
            )

    def seconds(self) -> float | None:
        return None if self.budget is None else parse_budget(self.budget)

    def decision(self, train: Examples, classes: Sequence[Label]) -> Decision:
        if self.target_accuracy is not None and train.multi_label:
            raise InputError(
                "--target-accuracy is for one label in each row. Use --min-confidence."
            )
        return wanted_decision(train, classes, self.metric, self.class_weight, self.min_confidence)
