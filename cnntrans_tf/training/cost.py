"""This machine's speed, which turns a catalogue entry's cost into seconds."""

import functools
import time

import tensorflow as tf

from cnntrans_tf.runtime.devices import count_gpus


@functools.cache
def multiplications_per_second() -> float:
    size = 4096 if count_gpus() else 768
    matrix, times = tf.ones((size, size)), []
    for _ in range(10):
        started = time.perf_counter()
        float(tf.matmul(matrix, matrix)[0, 0])
        times.append(time.perf_counter() - started)
    return size**3 / min(times)
