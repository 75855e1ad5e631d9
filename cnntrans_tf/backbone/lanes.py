"""Running several batches at once on a CPU, each on its own share of the cores.

On some CPUs that beats splitting every op over all of them, which leaves cores waiting.
"""

import queue
from collections.abc import Callable

import numpy as np
import tensorflow as tf
from tensorflow.autograph.experimental import do_not_convert

from cnntrans_tf.runtime.threads import cpu_threads

Forward = Callable[..., dict[str, tf.Tensor]]


class Lanes:
    """`forward`, for `count` threads at once.

    TensorFlow limits an op's threads only for the whole process, or within `tf.data`. So a lane
    is an endless data set that runs `forward` on whatever its variables hold.
    """

    def __init__(self, forward: Forward, count: int) -> None:
        options = tf.data.Options()
        options.threading.max_intra_op_parallelism = -(-cpu_threads() // count)
        # Nothing may run ahead, since the next input is not yet there.
        options.autotune.enabled = False
        options.experimental_optimization.apply_default_optimizations = False
        options.experimental_optimization.inject_prefetch = False

        def lane() -> tuple[list[tf.Variable], tf.data.Iterator]:
            inputs = [tf.Variable([0], shape=[None], trainable=False) for _ in range(3)]
            step = do_not_convert(lambda _: forward(*map(tf.identity, inputs)))
            outputs = tf.data.Dataset.from_tensors(0).repeat().map(step)
            return inputs, iter(outputs.with_options(options))

        self._free: queue.SimpleQueue[tuple[list[tf.Variable], tf.data.Iterator]] = (
            queue.SimpleQueue()
        )
        for _ in range(count):
            self._free.put(lane())

    def __call__(self, *tokens: np.ndarray) -> dict[str, tf.Tensor]:
        lane = inputs, outputs = self._free.get()
        try:
            for variable, value in zip(inputs, tokens, strict=True):
                variable.assign(value)
            return dict(next(outputs))
        finally:
            self._free.put(lane)
