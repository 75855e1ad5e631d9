"""The cores at hand, and running a few batches on them at once."""

import collections
import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

MAX_STREAMS = 8

Item = TypeVar("Item")
Result = TypeVar("Result")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def cpu_threads() -> int:
    return int(os.environ.get("TF_NUM_INTRAOP_THREADS") or 0) or usable_cores()


def cpu_streams() -> int:
    return min(cpu_threads(), MAX_STREAMS)


def overlapped(
    work: Callable[[Item], Result], items: Iterable[Item], streams: int
) -> Iterator[Result]:
    """`map` on some threads, which go on a little way ahead while the caller uses a result."""
    items = iter(items)
    ahead = list(itertools.islice(items, 2))
    if len(ahead) < 2:  # A lone item is not worth a thread.
        yield from map(work, ahead)
        return
    pending: collections.deque[Future[Result]] = collections.deque()
    pool = ThreadPoolExecutor(streams)
    try:
        for item in itertools.chain(ahead, items):
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * streams:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
