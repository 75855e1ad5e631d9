"""`Task`: all that differs between one kind of label and another."""

import abc
import dataclasses
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, ClassVar

import numpy as np
import scipy

from cnntrans_tf.tasks.agreement import Agreement
from cnntrans_tf.tasks.decision import REASONS, Decision, Outputs

UNSEEN = -1  # The number of a label that is not among the classes.
# A scale for the scores, each class's bias, and the summed loss under those.
Fit = tuple[np.ndarray, np.ndarray, float]
SoftmaxFitter = Callable[[np.ndarray, np.ndarray], Fit]  # From scores and class numbers.


@dataclasses.dataclass(frozen=True)
class Task(abc.ABC):
    """`labels` are the user's own. `targets` encode them, and `chosen` encodes a model's likewise.

    Where a method takes `ops`, that is `numpy`, `keras.ops` or their like for an ONNX graph. So the
    decision rule is written once, for `predict` and for both exports.

    Attributes:
        name: What it is stored under.
        has_classes: If not, a label is a number. It then stands in the place of the probability of
            a single class.
        is_exclusive: Whether each row is in exactly one class. Class weights, a target accuracy
            and learning from unlabelled texts all need that.
        activation: Keras's name for the head's last step. `loss` and `accuracy` are Keras's too.
        metric: What a model is judged by, and `skewed_metric` if one class is far the largest.
        compared: The two scores of a comparison. The first is the mean of `Agreement.right`.
        titles: What to call those, and the `selection_loss`.
    """

    name: ClassVar[str]
    is_exclusive: ClassVar[bool]
    activation: ClassVar[str]
    loss: ClassVar[str]
    accuracy: ClassVar[str]
    metric: ClassVar[str]
    skewed_metric: ClassVar[str | None] = None
    has_classes: ClassVar[bool] = True
    compared: ClassVar[tuple[str, str]] = "accuracy", "macro-f1"
    titles: ClassVar[tuple[str, str, str]] = "accuracy", "macro-F1", "Brier score"

    @abc.abstractmethod
    def flatten(self, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The row of every label, and the labels end to end."""

    @abc.abstractmethod
    def encode(self, rows: np.ndarray, numbers: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
        """Targets of so many rows and classes, from the class numbers of flattened labels."""

    @abc.abstractmethod
    def entries(self, targets: np.ndarray) -> tuple[np.ndarray, ...]:
        """Undoes `encode`."""

    @abc.abstractmethod
    def for_training(self, targets: np.ndarray) -> np.ndarray:
        """The targets as a loss takes them. A row that it cannot take has a negative one."""

    @abc.abstractmethod
    def strata(self, targets: np.ndarray) -> np.ndarray:
        """What a split balances: a number from 0 for each row."""

    @abc.abstractmethod
    def dense(self, targets: np.ndarray, classes: int, ops: ModuleType) -> np.ndarray:
        """A batch of targets as 0/1 floats, in `keras.ops`."""

    @abc.abstractmethod
    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        """The activation, in NumPy."""

    @abc.abstractmethod
    def logits(self, probabilities: np.ndarray, ops: ModuleType = np) -> np.ndarray:
        """Undoes the activation."""

    @abc.abstractmethod
    def log_losses(self, probabilities: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """One for each row."""

    @abc.abstractmethod
    def cross_entropy(self, logits: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """One for each row. The `truth` is `[rows, classes]`, and may be probabilities."""

    @abc.abstractmethod
    def calibrate(self, fit: SoftmaxFitter, scores: np.ndarray, targets: np.ndarray) -> Fit:
        """Each class's scale and bias, from one `fit` or several."""

    @abc.abstractmethod
    def neutral_scale(self, scores: np.ndarray) -> float:
        """What turns a closed-form head's scores into logits, until rows say otherwise."""

    @abc.abstractmethod
    def lone_rows(self, targets: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Marks the rows that any model gets wrong once their group is left out."""

    @abc.abstractmethod
    def decision(self, classes: int, threshold: float = 0.5) -> Decision:
        """The rule before it is tuned."""

    @abc.abstractmethod
    def picked(self, rule: Decision, probabilities: np.ndarray, ops: ModuleType = np) -> np.ndarray:
        """Marks each row's classes under the rule, before any is withheld."""

    @abc.abstractmethod
    def encode_marks(self, marks: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        """The marked classes, as targets are. A single label that is missing is `UNSEEN`."""

    @abc.abstractmethod
    def withheld_as(self, answers: np.ndarray, number: int, classes: int) -> np.ndarray:
        """The answers over so many classes, where no answer counts as the class `number`."""

    @abc.abstractmethod
    def tune(
        self, rule: "Decision", training: np.ndarray, probabilities: np.ndarray, targets: np.ndarray
    ) -> "Decision":
        """The rule that does best by its metric on held-out rows, as far as they are clear."""

    @abc.abstractmethod
    def confidence(self, probabilities: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """How far the model believes each row's labels."""

    @abc.abstractmethod
    def margins(self, rule: "Decision", probabilities: np.ndarray) -> np.ndarray:
        """How far each row is from getting other labels."""

    @abc.abstractmethod
    def forecasts(
        self, probabilities: np.ndarray, chosen: np.ndarray, targets: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The probabilities that calibration is judged on, and whether each came true."""

    @abc.abstractmethod
    def decode(self, chosen: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """Each row's labels under their own names."""

    @abc.abstractmethod
    def cells(self, labels: np.ndarray) -> list[object]:
        """Each row's labels as one cell of a table."""

    def numbers(
        self,
        rule: Decision,
        probabilities: np.ndarray,
        classes: Sequence[Any],
        ops: ModuleType = np,
    ) -> dict[str, np.ndarray]:
        """What a prediction has beside its labels, such as an interval. Each is `[rows, 1]`."""
        return {}

    def softened(self, truth: np.ndarray, ops: ModuleType = np) -> np.ndarray:
        """What a head is trained towards, from `[rows, classes]` of zeros and ones."""
        return truth

    def centre(self, truth: np.ndarray) -> np.ndarray | float:
        """The logits that a temperature leaves where they are."""
        return 0.0

    def hits(self, scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """How right each row's `scores` are, with no rule: is its likeliest class a true one?"""
        return truth[np.arange(len(truth)), scores.argmax(axis=1)]

    def are_same(self, first: np.ndarray, second: np.ndarray, classes: int) -> np.ndarray:
        """Marks the rows to which two models give the same answer."""
        return self.agreement(first, second, classes).right

    def choose(self, rule: Decision, probabilities: np.ndarray) -> np.ndarray:
        """The labels that the rule gives, if none is withheld."""
        return self.encode_marks(self.picked(rule, probabilities), probabilities)

    def answer(self, rule: Decision, outputs: Outputs) -> np.ndarray:
        """The labels that the rule gives."""
        return self.encode_marks(self.given(rule, outputs), outputs.probabilities)

    def given(self, rule: Decision, outputs: Outputs, ops: ModuleType = np) -> np.ndarray:
        """Marks each row's classes, less those that are withheld."""
        marks = self.picked(rule, outputs.probabilities, ops)
        if rule.min_confidence:
            marks = marks & (outputs.probabilities >= np.float32(rule.min_confidence))
        if not rule.withholds:
            return marks
        return marks & ops.expand_dims(ops.equal(self.reasons(rule, outputs, ops), 0), 1)

    def reasons(self, rule: Decision, outputs: Outputs, ops: ModuleType = np) -> np.ndarray:
        """For each row, a place in `REASONS`. It is 0 if the row has its answer."""
        probabilities = outputs.probabilities
        marks = self.picked(rule, probabilities, ops)
        is_unsure = ops.any(marks, axis=1) & bool(rule.min_confidence)
        is_unsure &= ~ops.any(marks & (probabilities >= np.float32(rule.min_confidence)), axis=1)
        causes = [(is_unsure, "low confidence")]
        if rule.unknown is not None:
            causes.append((ops.take(marks, rule.unknown, axis=1), "out of scope"))
        if rule.max_novelty is not None and outputs.novelty is not None:
            causes.append((outputs.novelty > np.float32(rule.max_novelty), "out of scope"))
        if outputs.is_empty is not None:
            causes.append((outputs.is_empty, "empty text"))
        result: Any = 0
        for holds, reason in causes:
            result = ops.where(holds, REASONS.index(reason), result)
        return result

    def score(self, rule: Decision, probabilities: np.ndarray, targets: np.ndarray) -> float:
        """The value of the rule's own metric."""
        chosen = self.choose(rule, probabilities)
        return self.agreement(targets, chosen, probabilities.shape[1]).score(rule.metric)

    def selection_loss(
        self, outputs: np.ndarray, truth: np.ndarray, ops: ModuleType = np
    ) -> np.ndarray:
        """For each row, the score that picks an epoch or a trial. This is the Brier score.

        Unlike accuracy it has no ties on a few rows, and unlike cross-entropy it is not ruled by a
        few confident mistakes.
        """
        return ops.sum(ops.square(outputs - truth), axis=-1)

    def matrix(self, targets: np.ndarray, classes: int) -> "scipy.sparse.csr_array":
        """A 0/1 row for each target. After the classes' columns comes one for unseen labels."""
        rows, numbers = self.entries(targets)
        places = rows, np.where(numbers == UNSEEN, classes, numbers)
        shape = len(targets), classes + 1
        return scipy.sparse.csr_array((np.ones(len(rows), np.float32), places), shape)

    def indicators(self, targets: np.ndarray, classes: int) -> np.ndarray:
        """`matrix` as a plain array, for the classes alone."""
        return self.matrix(targets, classes).toarray()[:, :classes]

    def counts(self, targets: np.ndarray, classes: int) -> np.ndarray:
        """How many rows each class has."""
        return self.matrix(targets, classes).sum(axis=0, dtype=int)[:classes]

    def agreement(self, targets: np.ndarray, chosen: np.ndarray, classes: int) -> Agreement:
        return Agreement(self.matrix(targets, classes), self.matrix(chosen, classes))


def likeliest(rule: Decision, probabilities: np.ndarray, ops: ModuleType) -> np.ndarray:
    """Marks the class of each row whose weighted probability is greatest."""
    best = ops.argmax(rule.weighted(probabilities), axis=1, keepdims=True)
    return ops.equal(best, np.arange(probabilities.shape[1]))
