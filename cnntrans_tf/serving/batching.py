"""Running the requests that wait at the same time as one batch."""

import asyncio
import collections
import dataclasses
import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cnntrans_tf.data.examples import Examples
from cnntrans_tf.model.trained_model import TrainedModel
from cnntrans_tf.tasks.decision import Outputs

MAX_ROWS = 1024  # In a request, and in a batch.
MAX_WAITING_ROWS = 8192
MAX_WAITING_CHARACTERS = 16_000_000


class QueueFullError(Exception):
    """More is waiting than the limits allow."""


class _Job(NamedTuple):
    model: TrainedModel
    examples: Examples
    characters: int
    result: asyncio.Future[Outputs]


class Batcher:
    """Nothing waits for a batch to fill. The next batch is whatever came while the last one ran.

    Args:
        on_batch: Is told each batch's number of rows.
    """

    def __init__(self, on_batch: Callable[[int], object]) -> None:
        self._on_batch = on_batch
        self._jobs: collections.deque[_Job] = collections.deque()
        self._worker: asyncio.Task[None] | None = None
        self._characters = 0
        self.rows = 0  # That are waiting.

    async def score(self, model: TrainedModel, examples: Examples) -> Outputs:
        characters = sum(len(text) for texts in examples.text_columns for text in texts)
        has_room = self._characters + characters <= MAX_WAITING_CHARACTERS
        if not has_room or self.rows + len(examples) > MAX_WAITING_ROWS:
            raise QueueFullError
        job = _Job(model, examples, characters, asyncio.get_running_loop().create_future())
        self._jobs.append(job)
        self.rows += len(examples)
        self._characters += characters
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return await asyncio.shield(job.result)

    async def _work(self) -> None:
        while self._jobs:
            jobs = self._next_batch()
            try:
                results = await asyncio.to_thread(_run, jobs)
            except Exception as error:  # It is these requests', and the next batch may be fine.
                for job in jobs:
                    job.result.set_exception(error)
            else:
                for job, result in zip(jobs, results, strict=True):
                    job.result.set_result(result)

    def _next_batch(self) -> list[_Job]:
        """The oldest jobs, as far as they are for one version of the model."""
        model = self._jobs[0].model
        jobs: list[_Job] = []
        rows = 0
        while self._jobs and self._jobs[0].model is model:
            if rows + len(self._jobs[0].examples) > MAX_ROWS and jobs:
                break
            jobs.append(self._jobs.popleft())
            rows += len(jobs[-1].examples)
        self.rows -= rows
        self._characters -= sum(job.characters for job in jobs)
        self._on_batch(rows)
        return jobs


def _run(jobs: list[_Job]) -> list[Outputs]:
    columns = zip(*(job.examples.text_columns for job in jobs), strict=True)
    texts = [[text for part in parts for text in part] for parts in columns]
    model = jobs[0].model
    rows = Examples.of_columns(texts)
    if extras := [job.examples.extra for job in jobs if job.examples.extra is not None]:
        rows = dataclasses.replace(rows, extra=np.concatenate(extras))
    with model.prediction_pass(None, quiet=True) as source:
        outputs = model.run(rows, source)
    ends = itertools.accumulate((len(job.examples) for job in jobs), initial=0)
    return [outputs.take(slice(*span)) for span in itertools.pairwise(ends)]
