"""How far chosen labels agree with the true ones, whatever the task."""

import numpy as np
import scipy

_DRAWS = 100
_PRIOR_ROWS = 50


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
        hits = repeats @ self.hits
        total = repeats @ self.true + repeats @ self.chosen
        if metric == "micro-f1" or not total.any():
            return float(2 * hits.sum() / max(total.sum(), 1))
        return float(np.mean(2 * hits[total > 0] / total[total > 0]))

    def trust_over(self, plain: "Agreement", metric: str) -> float:
        """How far to move from the `plain` rule to this one, which was picked on the same rows.

        It is 0 unless the gain stands out of its bootstrap error, and nears 1 as the gain grows
        clear. This is James and Stein's shrinkage, doubled since the rule is the best of several.
        """
        if (gain := self.score(metric) - plain.score(metric)) <= 0:
            return 0.0
        random = np.random.default_rng(0)
        draws = (random.exponential(size=len(self.right)) for _ in range(_DRAWS))
        gains = [self.score(metric, repeats) - plain.score(metric, repeats) for repeats in draws]
        rows = len(self.right)  # On a few, the bootstrap error is itself too small.
        return max(0.0, 1 - 2 * float(np.var(gains)) / gain**2) * rows / (rows + _PRIOR_ROWS)

    def mistakes(self) -> np.ndarray:
        """`[a, b]` counts the rows that missed the class a, and were wrongly given b."""
        return ((self.true - self.hits).T @ (self.chosen - self.hits)).toarray()[:-1, :-1]
