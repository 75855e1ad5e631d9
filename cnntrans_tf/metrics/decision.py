"""What a user's settings fix of the decision rule, before any row is predicted."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cnntrans_tf.data import Examples
from cnntrans_tf.data.labels import Label, class_numbers
from cnntrans_tf.errors import InputError, check_choice, unknown_name
from cnntrans_tf.runtime.validation import Positive, check_value
from cnntrans_tf.tasks.decision import METRICS, Decision
from cnntrans_tf.tasks.single_label import SINGLE_LABEL
from cnntrans_tf.tasks.task import UNSEEN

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
    task, targets = train.task, train.targets(classes) if len(train) else np.zeros(0, int)
    name = str(metric).lower().replace("_", "-")
    check_choice("metric", name, METRICS)
    if name == "auto":
        counts = task.counts(targets, len(classes))
        fewest = counts[counts > 0].min(initial=len(train) + 1)
        skewed = task.metric == "accuracy" and counts.max() >= SKEW * fewest
        name = "macro-f1" if skewed else task.metric
    if class_weight is not None and task.multi_label:
        raise InputError("class_weight is for one label in each row. Use the metric macro-f1.")
    weights = None if class_weight is None else _weights(class_weight, targets, classes)
    return Decision(name, weights, task.thresholds(len(classes)), min_confidence=min_confidence)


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
