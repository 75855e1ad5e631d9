"""Finding the fastest `Plan` for this machine, by timing each on a job's own first rows."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator, Sequence
from importlib import metadata

import numpy as np

from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.runtime.plan import Plan
from cnntrans_tf.runtime.precision import cpu_name, runs_onednn
from cnntrans_tf.runtime.threads import cpu_streams, cpu_threads
from cnntrans_tf.storage.notes import Note

_GPU_TOKENS = 16_384
_MIN_WIDTH = 128  # Narrower layers take so little time that no plan is better than another.
_LENGTH_CLASSES = (64, 192)
_ROUNDS = 2  # A plan's first trial also warms it up.
_MARGIN = 0.97  # Another plan must beat the default by more than noise.


class Planner:
    """Hands out trials until each of the `candidates` has been timed. The first is the default.

    `keep` hears of the winner.
    """

    def __init__(
        self,
        candidates: Sequence[Plan],
        keep: Callable[[Plan], None] | None = None,
        clock: Callable[[], float] = time.perf_counter,
    ) -> None:
        self.plan = candidates[0]
        self._waiting = list(candidates) * _ROUNDS if len(candidates) > 1 else []
        self._seconds = dict.fromkeys(candidates, math.inf)  # For a token, at best.
        self._trial_tokens = max(plan.batches * plan.tokens for plan in candidates)
        self._keep, self._clock = keep, clock

    @property
    def tokens_needed(self) -> int:
        return len(self._waiting) * self._trial_tokens

    def deal(self, lengths: np.ndarray) -> list[tuple[Plan, np.ndarray]]:
        """Trials from rows of these lengths. All get a like share of the middling ones."""
        count = min(len(self._waiting), int(lengths.sum()) // self._trial_tokens, len(lengths))
        order = np.argsort(lengths, kind="stable")
        ends = np.cumsum(lengths[order])
        spare = (ends[-1] - count * self._trial_tokens) / 2
        middle = order[(ends > spare) & (ends <= ends[-1] - spare)]
        trials = [(plan, middle[n::count]) for n, plan in enumerate(self._waiting[:count])]
        return [(plan, rows) for plan, rows in trials if len(rows)]

    @contextlib.contextmanager
    def timing(self, plan: Plan, tokens: int) -> Iterator[None]:
        started = self._clock()
        yield
        self._seconds[plan] = min(self._seconds[plan], (self._clock() - started) / tokens)
        self._waiting.remove(plan)
        if not self._waiting:
            self._seconds[self.plan] *= _MARGIN
            self.plan = min(self._seconds, key=self._seconds.__getitem__)
            if self._keep:
                self._keep(self.plan)


def planner_for(backbone: Backbone, rows: int, length: float) -> Planner:
    """For a job of so many rows, with `length` tokens on average."""
    devices, tokens = len(backbone.placement.devices), rows * length
    if fixed := backbone.runtime.fixed_plan():
        return Planner([fixed])
    if backbone.precision != "int8" and backbone.placement.on_gpu:
        return Planner([Plan(2 * devices, _GPU_TOKENS)])
    plans = candidates(backbone.precision, runs_onednn(), cpu_streams())
    # Lanes take a moment to set up, and gain nothing on one batch.
    plain = next(plan for plan in plans if not plan.lanes)
    if tokens < cpu_streams() * 512 or backbone.shape[1] < _MIN_WIDTH or devices > 1:
        return Planner([plain._replace(batches=max(plain.batches, devices))])
    note = Note("plans", _situation(backbone, length))
    if known := note.read():
        return Planner([Plan.parse(known)])
    planner = Planner(plans, lambda plan: note.write(str(plan)))
    return planner if tokens >= 2 * planner.tokens_needed else Planner(plans[:1])


def candidates(precision: str, onednn: bool, streams: int) -> list[Plan]:
    """The likeliest to win is first."""
    if precision == "int8":  # ONNX Runtime gives each batch its own share of the cores already.
        return [Plan(streams, tokens) for tokens in (512, 256, 2048)]
    shared = [Plan(2, 2048), Plan(2, 512), Plan(1, 2048)]
    lanes = [Plan(streams, 512, lanes=True)] if streams > 1 else []
    return [*shared, *lanes] if onednn else [*lanes, *shared]


def _situation(backbone: Backbone, length: float) -> dict[str, object]:
    return {
        "cpu": [cpu_name(), runs_onednn(), cpu_threads()],
        "tensorflow": metadata.version("tensorflow"),
        "shape": backbone.shape,
        "precision": backbone.precision,
        "length_class": int(np.searchsorted(_LENGTH_CLASSES, length)),
    }
