"""This machine's speed, which turns a catalogue entry's cost into seconds."""

import functools
import time

import tensorflow as tf

from cnntrans_tf.runtime.devices import count_gpus


@functools.cache
def multiplications_per_second(solved: bool = False) -> float:
    """A head that is `solved` runs in NumPy, on the CPU, even beside a GPU."""
    on_gpu = count_gpus() and not solved
    size, times = 4096 if on_gpu else 768, []
    with tf.device("GPU:0" if on_gpu else "CPU:0"):
        matrix = tf.ones((size, size))
        for _ in range(10):
            started = time.perf_counter()
            float(tf.matmul(matrix, matrix)[0, 0])
            times.append(time.perf_counter() - started)
    return size**3 / min(times)
