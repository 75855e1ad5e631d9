"""RoBERTa's byte-level BPE in core graph ops. KerasNLP's needs a Python op or a mutable table."""

import re

import numpy as np
import tensorflow as tf

from cnntrans_tf.backbone.tokenizers.characters import byte_pair_classes
from cnntrans_tf.backbone.tokenizers.vocabulary import Vocabulary

# UTF-8 never holds these bytes. One ends a word, one starts a row, and five stand for the special
# tokens, which the reference matches in the raw text.
_WORD, _ROW = 0xFF, 0xFE
_STAND_INS = dict(zip(("<mask>", "<s>", "</s>", "<unk>", "<pad>"), range(0xF8, 0xFD), strict=True))
_NO_MERGE = 2**31 - 1


class BytePairs(tf.Module):
    """From a batch of texts to their ids, as a ragged tensor."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__()
        ids = {token: number for number, token in enumerate(vocabulary.tokens)}
        self._specials = tuple(token for token in _STAND_INS if token in ids)
        by_byte = np.array([ids.get(symbol, ids["<unk>"]) for symbol in _byte_symbols()], np.int32)
        for token in self._specials:
            by_byte[_STAND_INS[token]] = ids[token]
        self._by_byte = tf.constant(by_byte)
        self._size = len(vocabulary.tokens)
        merges = vocabulary.merges or ()
        keys = np.array([ids[a] * self._size + ids[b] for a, b in merges] + [2**62], np.int64)
        ranks = np.argsort(keys, kind="stable").astype(np.int32)
        self._keys, self._ranks = tf.constant(keys[ranks]), tf.constant(ranks)
        self._merged = tf.constant([ids[a + b] for a, b in merges] + [0], tf.int32)

    def __call__(self, text: tf.Tensor) -> tf.RaggedTensor:
        marked = tf.strings.join([bytes([_ROW]), self._mark_words(text)])
        data = tf.cast(tf.io.decode_raw(tf.strings.reduce_join(marked), tf.uint8), tf.int32)
        rows = tf.cumsum(tf.cast(tf.equal(data, _ROW), tf.int32)) - 1
        words = tf.cumsum(tf.cast(data >= _ROW, tf.int32))
        state = _where(data < _ROW, tf.gather(self._by_byte, data), words, rows)
        _, ids, _, rows = tf.while_loop(
            lambda changed, *_: changed,
            self._merge,
            (True, *state),
            shape_invariants=(tf.TensorShape([]), *[tf.TensorShape([None])] * 3),
        )
        return tf.RaggedTensor.from_value_rowids(
            ids, tf.cast(rows, tf.int64), tf.size(text, tf.int64), validate=False
        )

    def _mark_words(self, text: tf.Tensor) -> tf.Tensor:
        letters, numbers, spaces = byte_pair_classes()
        replace, end = tf.strings.regex_replace, bytes([_WORD])
        text = tf.strings.unicode_transcode(text, "UTF-8", "UTF-8")
        for token in self._specials:
            before = f"[{spaces}]*" if token == "<mask>" else ""
            text = replace(text, before + re.escape(token), end + bytes([_STAND_INS[token]]) + end)
        # The reference looks ahead, to leave the last space before a word to that word.
        text = replace(text, f"[{spaces}][^{spaces}]", end + rb"\0")
        others = f"^{spaces}{letters}{numbers}"
        word = f"'(?:s|t|re|ve|m|ll|d)| ?[{letters}]+| ?[{numbers}]+| ?[{others}]+|[{spaces}]+"
        return replace(text, word, rb"\0" + end)

    def _merge(
        self, _: tf.Tensor, ids: tf.Tensor, words: tf.Tensor, rows: tf.Tensor
    ) -> tuple[tf.Tensor, ...]:
        """In every word at once, joins the neighbours whose merge was learned first."""
        keys = tf.cast(ids, tf.int64) * self._size + tf.cast(_shift(ids, 1, 0), tf.int64)
        places = tf.searchsorted(self._keys, keys)
        known = (tf.gather(self._keys, places) == keys) & (words == _shift(words, 1, -1))
        ranks = tf.where(known, tf.gather(self._ranks, places), _NO_MERGE)
        best = known & tf.equal(ranks, tf.gather(tf.math.segment_min(ranks, words), words))
        # In a run such as "aaaa", every second pair is joined, from the left.
        opens = best & ~_shift(best, -1, False)
        steps = tf.range(tf.size(ids))
        starts = tf.concat([[0], _where(opens, steps)[0]], axis=0)
        joined = best & ((steps - tf.gather(starts, tf.cumsum(tf.cast(opens, tf.int32)))) % 2 == 0)
        ids = tf.where(joined, tf.gather(self._merged, tf.where(joined, ranks, 0)), ids)
        return tf.reduce_any(joined), *_where(~_shift(joined, -1, False), ids, words, rows)


def _shift(values: tf.Tensor, by: int, filler: int | bool) -> tf.Tensor:
    """Each value's right neighbour if `by` is 1, or its left one if -1."""
    if by == 1:
        return tf.concat([values, [filler]], axis=0)[1:]
    return tf.concat([[filler], values], axis=0)[:-1]


def _where(mask: tf.Tensor, *columns: tf.Tensor) -> list[tf.Tensor]:
    places = tf.where(mask)[:, 0]
    return [tf.gather(column, places) for column in columns]


def _byte_symbols() -> list[str]:
    """GPT-2's spelling of each byte: itself if it prints, or else a character from 256 up."""
    unprinted = [byte for byte in range(256) if byte == 32 or not chr(byte).isprintable()]
    return [chr(256 + unprinted.index(byte) if byte in unprinted else byte) for byte in range(256)]
