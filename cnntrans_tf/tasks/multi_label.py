"""Any number of labels in each row."""

import dataclasses
import itertools
from types import ModuleType

import numpy as np
import scipy

from cnntrans_tf.tasks.decision import Decision
from cnntrans_tf.tasks.task import Fit, SoftmaxFitter, Task, likeliest

_THRESHOLDS = [percent / 100 for percent in (*range(50, 0, -2), *range(55, 100, 5))]
# With this many held-out labels, a threshold goes half way from its neutral value to its best one.
_SHARED_PRIOR = 40
_CLASS_PRIOR = 10


class MultiLabel(Task):
    """Labels are tuples. Targets are a 0/1 matrix, with one more column for all unseen labels.

    A row gets each class whose probability reaches its threshold.
    """

    name = "multi-label"
    is_exclusive = False
    activation = "sigmoid"
    loss = "binary_crossentropy"
    accuracy = "BinaryAccuracy"
    metric = "micro-f1"

    def flatten(self, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = np.repeat(np.arange(len(labels)), [len(row) for row in labels])
        return rows, np.array([label for row in labels for label in row], object)

    def encode(self, rows: np.ndarray, numbers: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
        targets = np.zeros((shape[0], shape[1] + 1), np.int8)
        targets[rows, numbers] = 1
        return targets

    def entries(self, targets: np.ndarray) -> tuple[np.ndarray, ...]:
        return np.nonzero(targets)

    def for_training(self, targets: np.ndarray) -> np.ndarray:
        return targets[:, :-1]

    def strata(self, targets: np.ndarray) -> np.ndarray:
        """Each row's rarest label."""
        return np.where(targets, targets.sum(axis=0), len(targets) + 1).argmin(axis=1)

    def dense(self, targets: np.ndarray, classes: int, ops: ModuleType) -> np.ndarray:
        return ops.cast(targets, "float32")

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        return scipy.special.expit(logits)

    def logits(self, probabilities: np.ndarray, ops: ModuleType = np) -> np.ndarray:
        yes = ops.maximum(probabilities, 1e-30)
        no = ops.maximum(1 - probabilities, 1e-7)
        return ops.log(yes) - ops.log(no)

    def log_losses(self, probabilities: np.ndarray, targets: np.ndarray) -> np.ndarray:
        truth = targets[:, : probabilities.shape[1]] > 0
        return -np.log(np.where(truth, probabilities, 1 - probabilities).clip(1e-7)).sum(axis=1)

    def cross_entropy(self, logits: np.ndarray, truth: np.ndarray) -> np.ndarray:
        return np.sum(np.logaddexp(0, logits) - truth * logits, axis=1)

    def calibrate(self, fit: SoftmaxFitter, scores: np.ndarray, targets: np.ndarray) -> Fit:
        """Each class is a choice of its own, between no and yes."""
        no = np.zeros(len(targets), np.float32)
        fits = [
            fit(np.stack([no, yes], axis=1), truth)
            for yes, truth in zip(scores.T, targets.T.astype(int), strict=True)
        ]
        scales, biases, losses = zip(*fits, strict=True)
        return np.array(scales), np.diff(biases)[:, 0], sum(losses)

    def neutral_scale(self, scores: np.ndarray) -> float:
        return 8.0

    def lone_rows(self, targets: np.ndarray, groups: np.ndarray) -> np.ndarray:
        return np.zeros(len(targets), bool)

    def decision(self, classes: int, threshold: float = 0.5) -> Decision:
        return Decision(self.metric, thresholds=[threshold] * classes)

    def picked(self, rule: Decision, probabilities: np.ndarray, ops: ModuleType = np) -> np.ndarray:
        reached = probabilities >= np.array(rule.thresholds, np.float32)
        if not rule.at_least_one:
            return reached
        has_none = ~ops.any(reached, axis=1, keepdims=True)
        return reached | (likeliest(rule, probabilities, ops) & has_none)

    def encode_marks(self, marks: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        return marks

    def withheld_as(self, answers: np.ndarray, number: int, classes: int) -> np.ndarray:
        widened = np.pad(answers, [(0, 0), (0, classes - answers.shape[1])])
        widened[~answers.any(axis=1), number] = True
        return widened

    def tune(
        self, rule: "Decision", training: np.ndarray, probabilities: np.ndarray, targets: np.ndarray
    ) -> "Decision":
        classes = targets.shape[1]
        is_never_empty = bool(training.any(axis=1).all())

        def even(level: float, forced: bool = is_never_empty) -> "Decision":
            return dataclasses.replace(rule, thresholds=[level] * classes, at_least_one=forced)

        tried = itertools.product(_THRESHOLDS, [True, False] if is_never_empty else [False])
        level, forced = max(tried, key=lambda each: self.score(even(*each), probabilities, targets))
        share = targets.sum() / (targets.sum() + _SHARED_PRIOR)
        level = 0.5 + float(share) * (level - 0.5)
        best = even(level, forced if share > 0.5 else is_never_empty)
        if rule.metric != "macro-f1":
            return best
        positives = targets.sum(axis=0)
        f1 = []
        for chosen in (probabilities >= each for each in _THRESHOLDS):
            hits = np.logical_and(chosen, targets).sum(axis=0)
            f1.append(2 * hits / np.maximum(chosen.sum(axis=0) + positives, 1))
        own = np.take(_THRESHOLDS, np.argmax(f1, axis=0))
        share = positives / (positives + _CLASS_PRIOR)
        return dataclasses.replace(best, thresholds=(level + share * (own - level)).tolist())

    def confidence(self, probabilities: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """That in the least sure yes or no."""
        given = chosen[:, : probabilities.shape[1]]
        return np.where(given, probabilities, 1 - probabilities).min(axis=1)

    def margins(self, rule: "Decision", probabilities: np.ndarray) -> np.ndarray:
        return np.abs(probabilities - np.array(rule.thresholds)).min(axis=1)

    def forecasts(
        self, probabilities: np.ndarray, chosen: np.ndarray, targets: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return probabilities.ravel(), targets[:, : probabilities.shape[1]].ravel() > 0

    def decode(self, chosen: np.ndarray, classes: np.ndarray) -> np.ndarray:
        rows = (classes[row[: len(classes)] > 0].tolist() for row in chosen)
        return np.fromiter(rows, object, len(chosen))

    def cells(self, labels: np.ndarray) -> list[object]:
        return list(map(list, labels))


MULTI_LABEL = MultiLabel()
