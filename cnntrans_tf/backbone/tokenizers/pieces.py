"""`Pieces`: the token ids of several texts."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf


class Pieces(NamedTuple):
    """`ids` has all the texts' ids end to end, and `counts` says how many each text has."""

    ids: tf.Tensor
    counts: tf.Tensor

    @property
    def starts(self) -> tf.Tensor:
        return tf.cumsum(self.counts, exclusive=True)

    def take(self, numbers: tf.Tensor) -> "Pieces":
        starts, counts = tf.gather(self.starts, numbers), tf.gather(self.counts, numbers)
        return Pieces(tf.gather(self.ids, tf.ragged.range(starts, starts + counts).values), counts)

    def merged(self, rows: tf.Tensor, size: tf.Tensor) -> "Pieces":
        """Joins neighbours that have the same number in `rows`, into `size` texts."""
        return Pieces(self.ids, tf.math.unsorted_segment_sum(self.counts, rows, size))


Splitter = Callable[[tf.Tensor], Pieces]
