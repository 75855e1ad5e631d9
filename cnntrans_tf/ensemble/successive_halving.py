"""Racing entrants on growing samples, until one is clearly the one to have."""

import dataclasses
import math
from collections.abc import Callable, Sequence

import numpy as np

_CLEAR = 2  # Standard errors.
# Two are level within 3% of the log loss, or 0.01. That is under a point of accuracy.
_LEVEL_SHARE = 0.03
_LEVEL_LOSS = 0.01
_LEVEL_GAIN = 0.1  # On a hard task all losses are close, so the margin is also held to the gain.
_CHEAPER = 0.8


@dataclasses.dataclass(eq=False)
class Entrant:
    """`score` gives a loss for each of the first n rows, and `cost` the work of that."""

    name: str
    score: Callable[[int], np.ndarray]
    cost: Callable[[int], float]
    losses: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0))


def successive_halving(
    entrants: Sequence[Entrant],
    sizes: Sequence[int],
    guess: Callable[[int], np.ndarray],
    allowance: float = math.inf,
) -> Entrant:
    """The one with the least loss, or a cheaper one that is level with it.

    `guess` scores rows by the classes' frequencies alone. `allowance` is the most work that may go
    into all but the dearest of those still running. To keep within it, dear ones drop out early.
    """
    running = list(entrants)
    for size, next_size in zip(sizes, [*sizes[1:], None], strict=True):
        for entrant in running:
            entrant.losses = entrant.score(size)
        best = min(running, key=lambda each: each.losses.mean())
        blind = guess(size)
        level = [each for each in running if _is_level(each.losses, best.losses, blind)]
        cheapest = min(level, key=lambda each: each.cost(size))
        leader = cheapest if cheapest.cost(size) < _CHEAPER * best.cost(size) else best
        running = [c for c in running if c in level or not is_worse(c.losses, best.losses)]
        while next_size and len(running) > 1:
            if _extra_work(entrants, running, next_size) <= allowance:
                break
            others = [each for each in running if each is not leader]
            running.remove(max(others, key=lambda each: each.cost(size)))
        if len(running) == 1:
            break
    return leader


def _extra_work(entrants: Sequence[Entrant], running: list[Entrant], size: int) -> float:
    work = {c: c.cost(size if c in running else len(c.losses)) for c in entrants}
    return sum(work.values()) - max(work[each] for each in running)


def is_worse(losses: np.ndarray, others: np.ndarray) -> bool:
    gaps = losses - others
    return gaps.mean() > _CLEAR * gaps.std() / len(gaps) ** 0.5


def _is_level(losses: np.ndarray, best: np.ndarray, blind: np.ndarray) -> bool:
    gain = max(blind.mean() - best.mean(), 0)
    margin = min(max(_LEVEL_SHARE * best.mean(), _LEVEL_LOSS), _LEVEL_GAIN * gain)
    return losses.mean() <= best.mean() + margin
