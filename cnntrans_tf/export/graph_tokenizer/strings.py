"""Splitting at matches, and looking strings up, in core graph ops."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

# UTF-8 never holds this byte, so it can mark places in any text.
MARK = b"\xff"
_BUCKETS = 2**63 - 1


class StringIndex:
    """Finds strings by a 63-bit hash. Unlike a lookup table, it needs no initialising."""

    def __init__(self, strings: Sequence[str | bytes]) -> None:
        hashes = tf.strings.to_hash_bucket_fast(tf.constant(strings, tf.string), _BUCKETS).numpy()
        # Of equal strings, the last counts. The extra entry is for a hash beyond all the others.
        known, from_end = np.unique(hashes[::-1], return_index=True)
        self._hashes = tf.constant(np.append(known, _BUCKETS))
        self._places = tf.constant(np.append(len(strings) - 1 - from_end, -1), tf.int32)
        self._absent = len(strings)

    def __call__(self, strings: tf.Tensor) -> tf.Tensor:
        """Each one's place in the list, or the list's length if it is not there."""
        hashes = tf.strings.to_hash_bucket_fast(tf.reshape(strings, [-1]), _BUCKETS)
        at = tf.searchsorted(self._hashes, hashes)
        found = tf.gather(self._hashes, at) == hashes
        places = tf.where(found, tf.gather(self._places, at), self._absent)
        return tf.reshape(places, tf.shape(strings))


def split(texts: tf.Tensor, separator: bytes = MARK) -> tuple[tf.Tensor, tf.Tensor]:
    """All the parts, empty ones too, and the number of the text that each is from."""
    places, parts, _ = tf.raw_ops.StringSplitV2(input=texts, sep=separator)
    return parts, tf.cast(places[:, 0], tf.int32)


def split_at_matches(texts: tf.Tensor, pattern: str) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """What is before each match, the match and its text's number. A text's last one is empty."""
    parts, rows = split(tf.strings.regex_replace(texts, pattern, MARK + rb"\0" + MARK) + MARK)
    return parts[::2], parts[1::2], rows[::2]


def where(mask: tf.Tensor, *columns: tf.Tensor) -> list[tf.Tensor]:
    places = tf.where(mask)[:, 0]
    return [tf.gather(column, places) for column in columns]


def shift(values: tf.Tensor, by: int, filler: int | bool) -> tf.Tensor:
    """Each value's right neighbour if `by` is 1, or its left one if -1."""
    if by == 1:
        return tf.concat([values, [filler]], axis=0)[1:]
    return tf.concat([[filler], values], axis=0)[:-1]


def literal(text: str) -> str:
    """A regular expression for just this text."""
    return "".join(rf"\x{{{ord(character):X}}}" for character in text)


class Pieces(NamedTuple):
    """`ids` has all the texts' ids end to end, and `counts` says how many each text has."""

    ids: tf.Tensor
    counts: tf.Tensor

    @property
    def starts(self) -> tf.Tensor:
        return tf.cumsum(self.counts, exclusive=True)

    def take(self, numbers: tf.Tensor) -> "Pieces":
        starts = tf.gather(self.starts, numbers)
        counts = tf.gather(self.counts, numbers)
        return Pieces(tf.gather(self.ids, tf.ragged.range(starts, starts + counts).values), counts)

    def merged(self, rows: tf.Tensor, size: tf.Tensor) -> "Pieces":
        """Joins neighbours that have the same number in `rows`, into `size` texts."""
        return Pieces(self.ids, tf.math.unsorted_segment_sum(self.counts, rows, size))


Splitter = Callable[[tf.Tensor], Pieces]
