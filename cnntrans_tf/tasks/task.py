"""`Task`: all that differs between one label in a row and several."""

import abc
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np
import scipy

from cnntrans_tf.tasks.agreement import Agreement

if TYPE_CHECKING:
    from cnntrans_tf.tasks.decision import Decision

UNSEEN = -1  # The number of a label that is not among the classes.
# From models' scores and class numbers to each model's weight, each class's bias, and the loss.
Fit = tuple[np.ndarray, np.ndarray, float]
SoftmaxFitter = Callable[[Sequence[np.ndarray], np.ndarray], Fit]


class Task(abc.ABC):
    """`labels` are the user's own. `targets` encode them, and `chosen` encodes a model's likewise.

    Where a method takes `ops`, that is `numpy` or `keras.ops`.
    """

    multi_label: bool
    activation: str  # These three are Keras's names.
    loss: str
    accuracy: str
    metric: str  # What a model is judged by, unless its data is skewed.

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
    def calibrate(
        self, fit: SoftmaxFitter, scores: Sequence[np.ndarray], targets: np.ndarray
    ) -> Fit:
        """Weights `[models, classes]`, a bias and the summed loss, from one `fit` or several."""

    @abc.abstractmethod
    def thresholds(self, classes: int, level: float = 0.5) -> list[float] | None:
        """Those of a `Decision` that has not been tuned."""

    @abc.abstractmethod
    def choose(self, rule: "Decision", probabilities: np.ndarray, floor: float) -> np.ndarray:
        """The labels that `rule` gives, less those whose probability is below `floor`."""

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
