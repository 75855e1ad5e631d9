"""Racing candidates on growing samples, until one is clearly the one to have."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

_CLEAR = 2  # Standard errors.
# Two are level within 3% of the log loss, or 0.01. That is under a point of accuracy.
_LEVEL_SHARE, _LEVEL_LOSS = 0.03, 0.01
_LEVEL_GAIN = 0.1  # On a hard task all losses are close, so the margin is also held to the gain.
_CHEAPER = 0.8


@dataclasses.dataclass(eq=False)
class Candidate:
    """`score` gives a loss for each of the first n rows, and `cost` the work of that."""

    name: str
    score: Callable[[int], np.ndarray]
    cost: Callable[[int], float]
    allowance: float  # The most work that may go into the others, if this one wins.
    losses: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0))


def race(
    candidates: Sequence[Candidate], sizes: Sequence[int], guess: Callable[[int], np.ndarray]
) -> Candidate:
    """The one with the least loss, or a cheaper one that is level with it.

    `guess` scores rows by the classes' frequencies alone.
    """
    running = list(candidates)
    for size, next_size in zip(sizes, [*sizes[1:], None], strict=True):
        for candidate in running:
            candidate.losses = candidate.score(size)
        best, blind = min(running, key=lambda each: each.losses.mean()), guess(size)
        level = [each for each in running if _is_level(each.losses, best.losses, blind)]
        cheapest = min(level, key=lambda each: each.cost(size))
        leader = cheapest if cheapest.cost(size) < _CHEAPER * best.cost(size) else best
        running = [c for c in running if c in level or not _is_worse(c.losses, best.losses)]
        if len(running) == 1 or next_size is None:
            break
        work = {c: c.cost(next_size if c in running else len(c.losses)) for c in candidates}
        running = [c for c in running if sum(work.values()) - work[c] <= c.allowance]
        # One that cannot afford to go on wins now or never. To lead is not enough for that while
        # it is no better than a guess.
        if not running or (leader not in running and _is_worse(blind, leader.losses)):
            break
        if len(running) == 1:
            return running[0]
    return leader


def _is_worse(losses: np.ndarray, others: np.ndarray) -> bool:
    gaps = losses - others
    return gaps.mean() > _CLEAR * gaps.std() / len(gaps) ** 0.5


def _is_level(losses: np.ndarray, best: np.ndarray, blind: np.ndarray) -> bool:
    gain = max(blind.mean() - best.mean(), 0)
    margin = min(max(_LEVEL_SHARE * best.mean(), _LEVEL_LOSS), _LEVEL_GAIN * gain)
    return losses.mean() <= best.mean() + margin
