"""How far chosen labels agree with the true ones, whatever the task."""

import numpy as np
import scipy


class Agreement:
    """`true` and `chosen` are sparse 0/1 matrices, as `Task.matrix` makes them."""

    def __init__(self, true: "scipy.sparse.csr_array", chosen: "scipy.sparse.csr_array") -> None:
        self.true = true
        self.chosen = chosen
        self.hits = true * chosen
        self.right = (true != chosen).sum(axis=1) == 0  # A row needs all its labels right.

    def score(self, metric: str, repeats: np.ndarray | None = None) -> float:
        """F1 is averaged over the classes that are true or chosen somewhere.

        `repeats` says how often each row counts, as in a bootstrap.
        """
        repeats = np.ones(len(self.right)) if repeats is None else repeats
        if metric == "accuracy":
            return float(np.average(self.right, weights=repeats))
        hits, total = repeats @ self.hits, repeats @ self.true + repeats @ self.chosen
        if metric == "micro-f1" or not total.any():
            return float(2 * hits.sum() / max(total.sum(), 1))
        return float(np.mean(2 * hits[total > 0] / total[total > 0]))

    def mistakes(self) -> np.ndarray:
        """`[a, b]` counts the rows that missed the class a, and were wrongly given b."""
        return ((self.true - self.hits).T @ (self.chosen - self.hits)).toarray()[:-1, :-1]
