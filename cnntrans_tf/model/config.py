"""`TrainingConfig`: which head to fit, how, and what its labels are chosen for."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cnntrans_tf.backbone.config import DEFAULT_BACKBONE
from cnntrans_tf.catalogue import DEFAULT_HEAD, HeadEntry, find_head
from cnntrans_tf.catalogue.solved_heads import AUTO, CENTROIDS
from cnntrans_tf.data import Examples
from cnntrans_tf.data.labels import Label, class_numbers
from cnntrans_tf.errors import InputError, check_choice, option, unknown_name
from cnntrans_tf.recipe import Recipe
from cnntrans_tf.runtime.budget import parse_budget
from cnntrans_tf.runtime.validation import Positive, Share, check_fields, check_value
from cnntrans_tf.storage.paths import PathLike
from cnntrans_tf.tasks import SINGLE_LABEL
from cnntrans_tf.tasks.decision import METRICS, Decision
from cnntrans_tf.tasks.task import UNSEEN
from cnntrans_tf.training.record import TrainingRecord, Withholding

# Data is skewed when its largest class has this many times the rows of its smallest.
SKEW = 4
ClassWeight = str | Mapping[Any, float] | None


def wanted_decision(
    train: Examples,
    classes: Sequence[Label],
    metric: str = "auto",
    class_weight: ClassWeight = None,
    min_confidence: float = 0.0,
) -> Decision:
    """`auto` is the task's own metric, or macro-F1 in place of accuracy on skewed data."""
    task = train.task
    targets = train.targets(classes) if len(train) else np.zeros(0, int)
    name = str(metric).lower().replace("_", "-")
    if not task.has_classes:
        if name not in ("auto", task.metric) or class_weight is not None or min_confidence:
            raise InputError(
                f"A regressor has no {option('metric')}, {option('class_weight')} or "
                f"{option('min_confidence')}, which are for choosing among classes."
            )
        return task.decision(len(classes))
    check_choice("metric", name, METRICS)
    if name == "auto":
        counts = task.counts(targets, len(classes))
        fewest = counts[counts > 0].min(initial=len(train) + 1)
        is_skewed = counts.max() >= SKEW * fewest
        name = (task.skewed_metric if is_skewed else None) or task.metric
    if class_weight is not None and not task.is_exclusive:
        raise InputError("class_weight is for one label in each row. Use the metric macro-f1.")
    weights = None if class_weight is None else _weights(class_weight, targets, classes)
    plain = task.decision(len(classes))
    return dataclasses.replace(plain, metric=name, weights=weights, min_confidence=min_confidence)


def _weights(given: ClassWeight, targets: np.ndarray, classes: Sequence[Label]) -> list[float]:
    """From `balanced`, or from a mapping in which the other classes weigh 1."""
    if isinstance(given, str) and given == "balanced":
        return SINGLE_LABEL.balanced_weights(targets, len(classes)).tolist()
    if not isinstance(given, Mapping):
        raise InputError(
            f"class_weight must be 'balanced', or map classes to weights, not {given!r}."
        )
    weights = [1.0] * len(classes)
    for number, name in zip(class_numbers(list(given), classes), given, strict=True):
        if number == UNSEEN:
            raise unknown_name("class in class_weight", name, map(str, classes[:50]))
        weights[number] = check_value(f"The class_weight of {name!r}", given[name], Positive)
    return weights


@dataclasses.dataclass(frozen=True)
class TrainingConfig:
    """Making one checks it, and loads no TensorFlow.

    Args:
        head: A name from the catalogue, a published architecture or a configuration file.
        recipe: `default` or `paper`. In Python, it may also be a `Recipe`.
        options: Changes to the recipe's fields and the head's arguments, such as `{"epochs": 3}`.
        budget: The time after extraction, such as `20m`. The head `auto` spends it on fine-tuning.
        metric: What the labels are chosen for: `accuracy`, `macro-f1` or `micro-f1`. `auto` is
            macro-F1 on skewed data.
        class_weight: `balanced`, or what a right answer is worth in each class.
        min_confidence: Below this probability, the model gives no label.
        target_accuracy: Sets `min_confidence` so that the answered rows reach this accuracy. One
            that held-out rows cannot assure is refused.
        out_of_scope: Gives no answer to a text that is unlike the training rows, at the cost of
            this share of ordinary texts, such as 0.05.
        unknown_label: Rows with this label are examples of what to leave unanswered.
        entailment: With class names and unlabelled texts, the checkpoint that guesses some of
            their labels, or `none`. By default DeBERTa-v3, if the texts are English.
    """

    head: PathLike = DEFAULT_HEAD
    recipe: str | Recipe = "default"
    options: Mapping[str, Any] | None = None
    budget: str | float | None = None
    metric: str = "auto"
    class_weight: ClassWeight = None
    min_confidence: float = 0.0
    target_accuracy: float | None = None
    out_of_scope: Share | None = None
    unknown_label: Label | None = None
    entailment: PathLike = "auto"

    def __post_init__(self) -> None:
        check_fields(self)
        self.entry_and_recipe()
        self.seconds()
        if self.target_accuracy is not None:
            check_value("target_accuracy", self.target_accuracy, Share)
            if self.min_confidence:
                raise InputError(
                    f"Give {option('target_accuracy')} or {option('min_confidence')}, and not both."
                )

    def entry_and_recipe(self) -> tuple[HeadEntry, Recipe]:
        entry = find_head(self.head)
        return entry, entry.recipe(self.recipe, self.options)

    def backbone(self) -> str:
        """The one to use if none is named. The papers' heads keep the papers' backbone."""
        return "auto" if self.entry_and_recipe()[0].name == AUTO.name else DEFAULT_BACKBONE

    def recorded(self, record: TrainingRecord) -> TrainingRecord:
        """With the settings that a model's decision rule does not show."""
        weights = self.class_weight
        pairs = list(weights.items()) if isinstance(weights, Mapping) else weights
        return record.updated(
            class_weight=pairs, entailment=str(self.entailment), **self.withholding._asdict()
        )

    @property
    def withholding(self) -> Withholding:
        return Withholding(self.target_accuracy, self.out_of_scope, self.unknown_label)

    def check_takes_side_information(self) -> None:
        if (name := self.entry_and_recipe()[0].name) not in (AUTO.name, CENTROIDS.name):
            raise InputError(
                f"The head {name!r} learns from labelled rows alone. For {option('classes')} and "
                f"{option('unlabelled')}, use the head auto."
            )

    def seconds(self) -> float | None:
        return None if self.budget is None else parse_budget(self.budget)

    def decision(self, train: Examples, classes: Sequence[Label]) -> Decision:
        if self.target_accuracy is not None and not train.task.is_exclusive:
            raise InputError(
                f"{option('target_accuracy')} is for one label in each row. For several labels, "
                f"use {option('min_confidence')}."
            )
        rule = wanted_decision(train, classes, self.metric, self.class_weight, self.min_confidence)
        if self.unknown_label is None:
            return rule
        (number,) = class_numbers([self.unknown_label], classes, train.columns.exact_labels)
        return dataclasses.replace(rule, unknown=None if number == UNSEEN else int(number))
