"""MPNet's attention bias, which depends on how far a key is from its query."""

import numpy as np
import tensorflow as tf

_MAX_DISTANCE = 128


def relative_bias(table: tf.Tensor, length: tf.Tensor) -> tf.Tensor:
    """`[heads, length, length]`, from a table of `[buckets, heads]`."""
    by_offset = tf.transpose(tf.gather(table, _buckets(table.shape[0])))
    offsets = tf.range(length) - tf.range(length)[:, None]
    places = tf.maximum(tf.minimum(offsets, _MAX_DISTANCE), -_MAX_DISTANCE) + _MAX_DISTANCE
    return tf.gather(by_offset, places, axis=1)


def _buckets(count: int) -> np.ndarray:
    """For each offset from -128 to 128. Near ones have their own, and far ones share."""
    offsets, side, near = np.arange(-_MAX_DISTANCE, _MAX_DISTANCE + 1), count // 2, count // 4
    distances = np.abs(offsets)
    share = np.log2(np.maximum(distances, near) / near) / np.log2(_MAX_DISTANCE / near)
    far = np.minimum(near + (share * (side - near)).astype(int), side - 1)
    return np.where(offsets > 0, side, 0) + np.where(distances < near, distances, far)
