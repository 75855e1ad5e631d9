"""This machine's processor and cores, and running a few batches on them at once."""

import collections
import functools
import itertools
import os
import platform
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar


def runs_onednn() -> bool:
    """TensorFlow's own rule for these kernels, which it offers no public way to ask about."""
    wanted = os.environ.get("TF_ENABLE_ONEDNN_OPTS", "").lower()
    recent = cpu_flags() & {"avx512_vnni", "avx512_bf16", "avx_vnni", "amx_tile"}
    return wanted in ("1", "true") if wanted else bool(recent)


def prefers_transposed(precision: str) -> bool:
    """Whether this CPU multiplies faster by weights that are held as `[outputs, inputs]`.

    oneDNN copies those into blocks that fit the cache, and reads float32 ones of the usual layout
    where they lie. The copy gains BERT-base about 40% on Intel's Ice Lake, and nothing on Zen 4.
    """
    return precision == "float32" and runs_onednn() and "Intel" in cpu_name()


def cpu_flags() -> set[str]:
    """The processor's feature flags on Linux, and none elsewhere."""
    return _cpu()[1]


def cpu_name() -> str:
    return _cpu()[0]


@functools.cache
def _cpu() -> tuple[str, set[str]]:
    try:
        lines = Path("/proc/cpuinfo").read_text().splitlines()
    except OSError:
        return platform.processor(), set()
    fields = (line.partition(":") for line in lines)
    facts = {key.strip(): value.strip() for key, _, value in fields}
    # A virtual machine's CPU often has a name that many generations share.
    name = "{}, family {}, model {}".format(*map(facts.get, ("model name", "cpu family", "model")))
    return name, set(facts.get("flags", "").split())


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
