"""Running several batches at once on a CPU, each on its own share of the cores.

That is faster than splitting every op over all of them, which leaves cores waiting for each other.
"""

import os
import queue
from collections.abc import Callable
from typing import Any

from cnntrans_tf.backbone.precision import usable_cores

_MOST_STREAMS = 8

Forward = Callable[..., dict[str, Any]]


def cpu_threads() -> int:
    return int(os.environ.get("TF_NUM_INTRAOP_THREADS") or 0) or usable_cores()


def cpu_streams() -> int:
    return min(cpu_threads(), _MOST_STREAMS)


class Lanes:
    """`forward`, for as many threads at once as `cpu_streams`.

    TensorFlow limits an op's threads only for the whole process, or within `tf.data`. So a lane is
    an endless data set that runs `forward` on whatever its variables hold.
    """

    def __init__(self, forward: Forward) -> None:
        import tensorflow as tf

        options = tf.data.Options()
        options.threading.max_intra_op_parallelism = -(-cpu_threads() // cpu_streams())
        # Nothing may run ahead, since the next input is not yet there.
        options.autotune.enabled = False
        options.experimental_optimization.apply_default_optimizations = False
        options.experimental_optimization.inject_prefetch = False

        def lane() -> tuple[list[tf.Variable], Any]:
            inputs = [tf.Variable([0], shape=[None], trainable=False) for _ in range(3)]
            step = tf.autograph.experimental.do_not_convert(
                lambda _: forward(*map(tf.identity, inputs))
            )
            return inputs, iter(
                tf.data.Dataset.from_tensors(0).repeat().map(step).with_options(options)
            )

        self._free: queue.SimpleQueue[tuple[list[tf.Variable], Any]] = queue.SimpleQueue()
        for _ in range(cpu_streams()):
            self._free.put(lane())

    def __call__(self, *tokens: Any) -> dict[str, Any]:
        lane = inputs, outputs = self._free.get()
        try:
            for variable, value in zip(inputs, tokens, strict=True):
                variable.assign(value)
            return dict(next(outputs))
        finally:
            self._free.put(lane)
