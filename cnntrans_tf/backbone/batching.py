"""Grouping rows of like length into batches, and running a few batches at once."""

import collections
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numpy as np

TOKEN_BUDGET = 2048

Item = TypeVar("Item")
Result = TypeVar("Result")


def length_batches(lengths: np.ndarray, budget: int = TOKEN_BUDGET) -> list[np.ndarray]:
    """Row numbers for each batch, longest rows first.

    A batch's rows times its longest length fits `budget`, unless it is a single row.
    """
    order = np.argsort(-lengths, kind="stable")
    batches = []
    start = 0
    while start < len(order):
        rows = max(1, budget // int(lengths[order[start]]))
        batches.append(order[start : start + rows])
        start += rows
    return batches


def overlapped(
    work: Callable[[Item], Result], items: Iterable[Item], streams: int
) -> Iterator[Result]:
    """`map` on some threads, which go on a little way ahead while the caller uses a result."""
    pending: collections.deque[Future[Result]] = collections.deque()
    pool = ThreadPoolExecutor(streams)
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * streams:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
