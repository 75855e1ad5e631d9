"""One label in each row."""

import dataclasses
from collections.abc import Sequence
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np
import scipy

from cnntrans_tf.tasks.task import UNSEEN, Fit, SoftmaxFitter, Task

if TYPE_CHECKING:
    from cnntrans_tf.tasks.decision import Decision


class SingleLabel(Task):
    """A target is a class's number. So is a choice, or `UNSEEN` where the model abstains."""

    multi_label = False
    activation = "softmax"
    loss = "categorical_crossentropy"
    accuracy = "SparseCategoricalAccuracy"
    metric = "accuracy"

    def flatten(self, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.arange(len(labels)), labels

    def entries(self, targets: np.ndarray) -> tuple[np.ndarray, ...]:
        return np.arange(len(targets)), targets

    def encode(self, rows: np.ndarray, numbers: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
        return numbers

    def for_training(self, targets: np.ndarray) -> np.ndarray:
        return targets

    def strata(self, targets: np.ndarray) -> np.ndarray:
        return targets + 1

    def dense(self, targets: np.ndarray, classes: int, ops: ModuleType) -> np.ndarray:
        return ops.one_hot(ops.cast(ops.reshape(targets, [-1]), "int32"), classes, dtype="float32")

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        return scipy.special.softmax(logits, axis=1)

    def logits(self, probabilities: np.ndarray, ops: ModuleType = np) -> np.ndarray:
        return ops.log(ops.maximum(probabilities, 1e-30))

    def log_losses(self, probabilities: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return -self.logits(probabilities[np.arange(len(targets)), targets])

    def calibrate(
        self, fit: SoftmaxFitter, scores: Sequence[np.ndarray], targets: np.ndarray
    ) -> Fit:
        weights, bias, loss = fit(scores, targets)
        return np.repeat(weights[:, None], len(bias), axis=1), bias, loss

    def thresholds(self, classes: int, level: float = 0.5) -> None:
        return None

    def choose(self, rule: "Decision", probabilities: np.ndarray, floor: float) -> np.ndarray:
        best = rule.weighted(probabilities).argmax(axis=1)
        return np.where(self.confidence(probabilities, best) < np.float32(floor), UNSEEN, best)

    def tune(
        self, rule: "Decision", training: np.ndarray, probabilities: np.ndarray, targets: np.ndarray
    ) -> "Decision":
        if rule.metric != "macro-f1":
            return rule
        # From no correction for the classes' frequencies to a full one.
        balanced = self.balanced_weights(training, probabilities.shape[1])

        def weighted(power: float) -> "Decision":
            return dataclasses.replace(rule, weights=(balanced**power).tolist() if power else None)

        powers = np.arange(11) / 10
        choices = (weighted(power).choose(probabilities) for power in powers)
        outcomes = [self.agreement(targets, chosen, len(balanced)) for chosen in choices]
        best = int(np.argmax([outcome.score(rule.metric) for outcome in outcomes]))
        return weighted(powers[best] * outcomes[best].trust_over(outcomes[0], rule.metric))

    def balanced_weights(self, targets: np.ndarray, classes: int) -> np.ndarray:
        counts = np.maximum(self.counts(targets, classes), 1)
        return counts.mean() / counts

    def confidence(self, probabilities: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        return probabilities[np.arange(len(chosen)), chosen]

    def margins(self, rule: "Decision", probabilities: np.ndarray) -> np.ndarray:
        second, first = np.sort(probabilities, axis=1)[:, -2:].T
        return first - second

    def forecasts(
        self, probabilities: np.ndarray, chosen: np.ndarray, targets: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return self.confidence(probabilities, chosen), targets == chosen

    def decode(self, chosen: np.ndarray, classes: np.ndarray) -> np.ndarray:
        if UNSEEN in chosen:
            classes = np.array([*classes.tolist(), None], object)
        return classes[chosen]

    def cells(self, labels: np.ndarray) -> list[object]:
        return labels.tolist()


SINGLE_LABEL = SingleLabel()
