"""Running batches through the backbone, on one device or several."""

import itertools
import math
import queue
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from cnntrans_tf.backbone.batching import Batch, length_batches
from cnntrans_tf.backbone.lanes import Forward
from cnntrans_tf.backbone.planning import Planner
from cnntrans_tf.backbone.tokenizers.tokenizer import Tokens
from cnntrans_tf.errors import InputError
from cnntrans_tf.runtime.plan import Plan
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.runtime.threads import overlapped


class _Rows(NamedTuple):
    """Some `rows` of a chunk, whose own first row is the job's `first`."""

    tokens: Tokens
    starts: np.ndarray
    first: int
    rows: np.ndarray

    @property
    def lengths(self) -> np.ndarray:
        return self.tokens.lengths[self.rows]

    def take(self, places: np.ndarray) -> "_Rows":
        return self._replace(rows=self.rows[places])


class Runner:
    """Iterate over it for every row of the `chunks`, numbered through them all.

    `forwards` gives a forward pass for each of a plan's batches at once.
    """

    def __init__(
        self,
        chunks: Iterable[Tokens],
        forwards: Callable[[Plan], Sequence[Forward]],
        planner: Planner,
        name: str,
    ) -> None:
        self._chunks, self._forwards, self._name = chunks, forwards, name
        self.planner = planner
        self._room = math.inf  # The most tokens that the device has memory for.

    def __iter__(self) -> Iterator[Batch]:
        parts, planner = self._parts(), self.planner
        while planner.tokens_needed and (part := next(parts, None)):
            is_left = np.ones(len(part.rows), bool)
            for plan, places in planner.deal(part.lengths):
                with planner.timing(plan, int(part.lengths[places].sum())):
                    done = list(self._run(plan, [part.take(places)]))
                is_left[places] = False
                yield from done
            yield from self._run(planner.plan, [part.take(is_left)])
        yield from self._run(planner.plan, parts)

    def _parts(self) -> Iterator[_Rows]:
        first = 0
        for tokens in self._chunks:
            starts = np.cumsum(tokens.lengths) - tokens.lengths
            yield _Rows(tokens, starts, first, np.arange(len(starts)))
            first += len(starts)

    def _run(self, plan: Plan, parts: Iterable[_Rows]) -> Iterator[Batch]:
        free: queue.SimpleQueue[Forward] = queue.SimpleQueue()
        for forward in self._forwards(plan):
            free.put(forward)

        def work(batch: _Rows) -> list[Batch]:
            forward = free.get()
            try:
                return self._compute(forward, batch)
            finally:
                free.put(forward)

        batches = (
            part.take(places)
            for part in parts
            for places in length_batches(part.lengths, plan.tokens)
        )
        return itertools.chain.from_iterable(overlapped(work, batches, plan.batches))

    def _compute(self, forward: Forward, batch: _Rows) -> list[Batch]:
        tokens, starts, first, rows = batch
        lengths = batch.lengths
        size = len(rows) * int(lengths.max())
        if size > self._room and len(rows) > 1:
            halves = np.array_split(np.arange(len(rows)), 2)
            return [done for half in halves for done in self._compute(forward, batch.take(half))]
        places = np.repeat(starts[rows] - np.cumsum(lengths) + lengths, lengths)
        places += np.arange(len(places))
        try:
            outputs = forward(tokens.ids[places], tokens.segments[places], lengths)
        except tf.errors.ResourceExhaustedError as error:
            if len(rows) == 1:
                raise InputError(
                    f"The device has no memory for one row of {size} tokens through {self._name}. "
                    "Lower --max-length, or choose a smaller backbone."
                ) from error
            self._room = min(self._room, size // 2)
            log.warning("The device ran out of memory. Batches now have %d tokens.", self._room)
            return self._compute(forward, batch)
        features = {name: value.numpy() for name, value in outputs.items()}
        if not all(np.isfinite(value).all() for value in features.values()):
            raise InputError(
                f"{self._name} gave values that are not finite. Use the precision float32, and "
                "check the backbone's weights if that fails."
            )
        return [Batch(first + rows, features, tokens.full_lengths[rows])]
