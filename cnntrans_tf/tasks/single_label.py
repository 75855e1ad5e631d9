"""One label in each row."""

import dataclasses
from types import ModuleType
from typing import ClassVar

import numpy as np
import scipy

from cnntrans_tf.tasks.decision import Decision
from cnntrans_tf.tasks.task import UNSEEN, Fit, SoftmaxFitter, Task, likeliest


class SingleLabel(Task):
    """A target is a class's number. A row gets the class whose weighted probability is greatest."""

    name = "single-label"
    is_exclusive = True
    activation = "softmax"
    loss = "categorical_crossentropy"
    accuracy = "SparseCategoricalAccuracy"
    metric = "accuracy"
    skewed_metric: ClassVar[str | None] = "macro-f1"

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

    def cross_entropy(self, logits: np.ndarray, truth: np.ndarray) -> np.ndarray:
        return -np.sum(truth * scipy.special.log_softmax(logits, axis=1), axis=1)

    def calibrate(self, fit: SoftmaxFitter, scores: np.ndarray, targets: np.ndarray) -> Fit:
        scale, bias, loss = fit(scores, targets)
        return np.full(len(bias), scale), bias, loss

    def neutral_scale(self, scores: np.ndarray) -> float:
        """It gives a row's scores the range that a fair classifier's logits have."""
        spread = float(np.ptp(scores, axis=1).mean()) if len(scores) else 0.0
        return (1 + 1.5 * float(np.log(scores.shape[1]))) / (spread or 1)

    def lone_rows(self, targets: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Those whose class has no other group."""
        numbers = np.unique(groups, return_inverse=True)[1]
        classes = np.unique(np.stack([targets, numbers]), axis=1)[0]
        return np.bincount(classes)[targets] == 1

    def decision(self, classes: int, threshold: float = 0.5) -> Decision:
        return Decision(self.metric)

    def picked(self, rule: Decision, probabilities: np.ndarray, ops: ModuleType = np) -> np.ndarray:
        return likeliest(rule, probabilities, ops)

    def encode_marks(self, marks: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        return np.where(marks.any(axis=1), marks.argmax(axis=1), UNSEEN)

    def withheld_as(self, answers: np.ndarray, number: int, classes: int) -> np.ndarray:
        return np.where(answers == UNSEEN, number, answers)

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
        choices = (self.choose(weighted(power), probabilities) for power in powers)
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
