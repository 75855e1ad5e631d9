"""Time budgets."""

import math
import numbers
import re
import time

from cnntrans_tf.errors import InputError

_NUMBER = r"\d+(?:\.\d+)?"
_DURATION = re.compile(
    rf"(?:({_NUMBER}) *d)? *(?:({_NUMBER}) *h)? *(?:({_NUMBER}) *m(?:in)?)? *"
    rf"(?:({_NUMBER}) *s)?|({_NUMBER})"
)


def parse_budget(budget: str | float, name: str = "budget") -> float:
    """Seconds, from a number of them or from a duration.

    >>> [parse_budget(value) for value in ("20m", "1h30m", "90s", 45)]
    [1200.0, 5400.0, 90.0, 45.0]
    """
    seconds = math.nan
    if isinstance(budget, str) and (match := _DURATION.fullmatch(budget.strip().lower())):
        parts = zip(match.groups(), (86400, 3600, 60, 1, 1), strict=True)
        seconds = sum(float(part or 0) * unit for part, unit in parts)
    elif isinstance(budget, numbers.Real) and not isinstance(budget, bool):
        seconds = float(budget)
    if not 0 < seconds < math.inf:
        raise InputError(
            f"{name} must be a time above zero, such as 90s, 20m, 1h30m or 30d, not {budget!r}."
        )
    return seconds


def parse_latency(latency: str | float) -> float:
    """Seconds. A bare number is milliseconds.

    >>> [parse_latency(value) for value in ("50ms", "0.2s", 30)]
    [0.05, 0.2, 0.03]
    """
    match = re.fullmatch(rf"({_NUMBER}) *(ms|s|)", str(latency).strip().lower())
    if not match or not 0 < float(match[1]) < math.inf:
        raise InputError(f"max_latency must be a time above zero, such as 50ms, not {latency!r}.")
    return float(match[1]) / (1 if match[2] == "s" else 1000)


def format_duration(seconds: float) -> str:
    """
    >>> [format_duration(value) for value in (9.6, 200, 7260)]
    ['10s', '3m20s', '2h01m']
    """
    minutes, rest = divmod(max(0, round(seconds)), 60)
    if minutes >= 60:
        return f"{minutes // 60}h{minutes % 60:02}m"
    return f"{minutes}m{rest:02}s" if minutes else f"{rest}s"


class Clock:
    """Counts a budget down from now, less what an earlier run has `spent`."""

    def __init__(self, budget: float = math.inf, spent: float = 0.0) -> None:
        self.budget = budget
        self._start = time.monotonic() - spent

    @property
    def spent(self) -> float:
        return time.monotonic() - self._start

    @property
    def left(self) -> float:
        return self.budget - self.spent
