"""Running batches through the backbone, on one device or several."""

import queue
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import tensorflow as tf

from cnntrans_tf.backbone.batching import Batch, length_batches
from cnntrans_tf.backbone.streams import Forward
from cnntrans_tf.backbone.tokenizers.tokenizer import Tokens
from cnntrans_tf.errors import InputError
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.runtime.threads import overlapped

# Tokens in a batch. On a CPU, more would push long rows' attention out of its cache.
CPU_BUDGET, _GPU_BUDGET = 512, 16_384


class Runner:
    """`forwards` has a forward pass for each stream. A batch goes to whichever is free."""

    def __init__(self, forwards: Sequence[Forward], name: str, on_gpu: bool = False) -> None:
        self.name = name
        self.budget = _GPU_BUDGET if on_gpu else CPU_BUDGET
        self._free: queue.SimpleQueue[Forward] = queue.SimpleQueue()
        for forward in forwards:
            self._free.put(forward)
        self._streams = len(forwards)

    def run(self, parts: Iterable[Tokens]) -> Iterator[Batch]:
        """Every row of some `Tokens`, numbered through them all."""

        def batches() -> Iterator[tuple[Tokens, np.ndarray, np.ndarray, int]]:
            first = 0
            for tokens in parts:
                starts = np.cumsum(tokens.lengths) - tokens.lengths
                for rows in length_batches(tokens.lengths, self.budget):
                    yield tokens, starts, rows, first
                first += len(starts)

        for done in overlapped(lambda item: self._compute(*item), batches(), self._streams):
            yield from done

    def _compute(
        self, tokens: Tokens, starts: np.ndarray, rows: np.ndarray, first: int
    ) -> list[Batch]:
        lengths = tokens.lengths[rows]
        size = len(rows) * int(lengths.max())
        if size > self.budget and len(rows) > 1:
            halves = np.array_split(rows, 2)
            return [done for half in halves for done in self._compute(tokens, starts, half, first)]
        places = np.repeat(starts[rows] - np.cumsum(lengths) + lengths, lengths)
        places += np.arange(len(places))
        forward = self._free.get()
        try:
            outputs = forward(tokens.ids[places], tokens.segments[places], lengths)
            features = {name: value.numpy() for name, value in outputs.items()}
        except tf.errors.ResourceExhaustedError as error:
            if len(rows) == 1:
                raise InputError(
                    f"The device has no memory for one row of {size} tokens through {self.name}. "
                    "Lower --max-length, or choose a smaller backbone."
                ) from error
            self.budget, features = min(self.budget, size // 2), {}
            log.warning("The device ran out of memory. Batches now have %d tokens.", self.budget)
        finally:
            self._free.put(forward)
        if not features:
            return self._compute(tokens, starts, rows, first)
        if not all(np.isfinite(value).all() for value in features.values()):
            raise InputError(
                f"{self.name} gave values that are not finite. Use the precision float32, and "
                "check the backbone's weights if that fails."
            )
        return [Batch(first + rows, features, tokens.full_lengths[rows])]
