"""RoBERTa's byte-level BPE in core graph ops. KerasNLP's needs a Python op or a mutable table."""

import numpy as np
import tensorflow as tf

from cnntrans_tf.backbone.vocabulary import Vocabulary
from cnntrans_tf.export.graph_tokenizer.strings import MARK, Pieces, shift, where

_NO_MERGE = 2**31 - 1


class BytePairs:
    """Starts each word as its bytes, and joins neighbours in the order of the merges."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        ids = {token: number for number, token in enumerate(vocabulary.tokens)}
        # A byte that has no token is dropped.
        by_byte = np.array([ids.get(symbol, -1) for symbol in _byte_symbols()], np.int32)
        by_byte[ord(MARK)] = -1
        self._by_byte = tf.constant(by_byte)
        self._size = len(vocabulary.tokens)
        merges = vocabulary.merges
        keys = np.array([ids[a] * self._size + ids[b] for a, b in merges] + [2**62], np.int64)
        ranks = np.argsort(keys, kind="stable").astype(np.int32)
        self._keys = tf.constant(keys[ranks])
        self._ranks = tf.constant(ranks)
        self._merged = tf.constant([ids[a + b] for a, b in merges] + [0], tf.int32)

    def __call__(self, words: tf.Tensor) -> Pieces:
        data = tf.cast(tf.io.decode_raw(tf.strings.reduce_join(words + MARK), tf.uint8), tf.int32)
        ids = tf.gather(self._by_byte, data)
        owners = tf.cumsum(tf.cast(tf.equal(data, ord(MARK)), tf.int32))
        _, ids, owners = tf.while_loop(
            lambda changed, *_: changed,
            self._merge,
            (True, *where(ids >= 0, ids, owners)),
            shape_invariants=(tf.TensorShape([]), *[tf.TensorShape([None])] * 2),
        )
        return Pieces(ids, tf.ones_like(ids)).merged(owners, tf.size(words))

    def _merge(self, _: tf.Tensor, ids: tf.Tensor, words: tf.Tensor) -> tuple[tf.Tensor, ...]:
        """In every word at once, joins the neighbours whose merge was learned first."""
        keys = tf.cast(ids, tf.int64) * self._size + tf.cast(shift(ids, 1, 0), tf.int64)
        places = tf.searchsorted(self._keys, keys)
        known = (tf.gather(self._keys, places) == keys) & (words == shift(words, 1, -1))
        ranks = tf.where(known, tf.gather(self._ranks, places), _NO_MERGE)
        best = known & tf.equal(ranks, tf.gather(tf.math.segment_min(ranks, words), words))
        # In a run such as "aaaa", every second pair is joined, from the left.
        opens = best & ~shift(best, -1, False)
        steps = tf.range(tf.size(ids))
        starts = tf.concat([[0], where(opens, steps)[0]], axis=0)
        joined = best & ((steps - tf.gather(starts, tf.cumsum(tf.cast(opens, tf.int32)))) % 2 == 0)
        ids = tf.where(joined, tf.gather(self._merged, tf.where(joined, ranks, 0)), ids)
        return tf.reduce_any(joined), *where(~shift(joined, -1, False), ids, words)


def _byte_symbols() -> list[str]:
    """GPT-2's spelling of each byte: itself if it prints, or else a character from 256 up."""
    unprinted = [byte for byte in range(256) if byte == 32 or not chr(byte).isprintable()]
    return [chr(256 + unprinted.index(byte) if byte in unprinted else byte) for byte in range(256)]
