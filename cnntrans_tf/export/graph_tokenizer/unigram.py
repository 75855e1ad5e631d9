"""SentencePiece's Unigram model in core graph ops.

TensorFlow Text's op adds scores in float32. It therefore splits runs such as "......" differently
from `tokenizers`, where several splits are equally likely.
"""

import numpy as np
import tensorflow as tf

from cnntrans_tf.backbone.vocabulary import Vocabulary
from cnntrans_tf.export.graph_tokenizer import strings
from cnntrans_tf.export.graph_tokenizer.strings import Pieces

_UNKNOWN_PENALTY = 10.0
# Each character of the longest word is a turn of a loop. A longer one is cut into parts this long.
MAX_WORD_CHARACTERS = 4000


class Unigram:
    """Splits each word into the tokens whose scores have the highest sum."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._index = strings.StringIndex(vocabulary.tokens)
        self._absent = len(vocabulary.tokens)
        self._unknown = vocabulary.rules.unknown
        self._scores = tf.constant(np.append(vocabulary.scores, -np.inf))
        self._longest = max(map(len, vocabulary.tokens))
        # By a token's length, from the longest to one character: its score if there is none.
        self._fallback = np.full(self._longest, -np.inf)
        self._fallback[-1] = min(vocabulary.scores) - _UNKNOWN_PENALTY

    def __call__(self, words: tf.Tensor) -> Pieces:
        distinct, numbers = tf.unique(words)
        marked = tf.strings.regex_replace(distinct, "(?s).", rb"\0" + strings.MARK)
        symbols, owners = strings.split(marked)
        symbols, owners = strings.where(tf.not_equal(symbols, ""), symbols, owners)
        places = tf.range(tf.size(symbols))
        offsets = places - tf.gather(tf.math.segment_min(places, owners), owners)
        opens = tf.equal(offsets % MAX_WORD_CHARACTERS, 0)
        starts, ends = (
            strings.where(at, places)[0] for at in (opens, strings.shift(opens, 1, True))
        )

        ids, sizes = self._best_last_tokens(symbols, starts, ends)
        before = tf.where(tf.gather(opens, places - sizes + 1), -1, places - sizes)
        chosen = _reachable(ends, before)
        ids = tf.gather(ids, chosen)
        owners = tf.gather(owners, chosen)
        ids = tf.where(ids == self._absent, self._unknown, ids)
        # Unknown characters in a row become one token.
        is_unknown = ids == self._unknown
        repeats = is_unknown & strings.shift(is_unknown, -1, False)
        ids, owners = strings.where(
            ~repeats | (owners != strings.shift(owners, -1, -1)), ids, owners
        )
        return Pieces(ids, tf.ones_like(ids)).merged(owners, tf.size(distinct)).take(numbers)

    def _best_last_tokens(
        self, symbols: tf.Tensor, starts: tf.Tensor, ends: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Viterbi's pass over all words: the id and size of the best token to end at each place."""
        longest = self._longest
        words = tf.size(starts)

        def step(
            places: tf.Tensor,
            ends: tf.Tensor,
            texts: tf.Tensor,
            totals: tf.Tensor,
            results: tf.TensorArray,
        ) -> tuple[tf.Tensor | tf.TensorArray, ...]:
            # For each size of token: its text, and the best sum before it. Ties go to the longest.
            texts += tf.gather(symbols, places)[:, None]
            ids = self._index(texts)
            sums = totals + tf.maximum(tf.gather(self._scores, ids), self._fallback)
            best = tf.argmax(sums, axis=1, output_type=tf.int32)
            result = tf.stack([places, tf.gather(ids, best, batch_dims=1), longest - best], axis=1)
            texts = tf.concat([texts[:, 1:], tf.zeros_like(texts[:, :1])], axis=1)
            totals = tf.concat([totals[:, 1:], tf.reduce_max(sums, axis=1, keepdims=True)], axis=1)
            going_on = strings.where(places < ends, places + 1, ends, texts, totals)
            return *going_on, results.write(results.size(), result)

        results = tf.TensorArray(
            tf.int32, 0, dynamic_size=True, element_shape=[None, 3], infer_shape=False
        ).write(0, tf.zeros((0, 3), tf.int32))
        totals = tf.tile(np.append(self._fallback[:-1], 0)[None], [words, 1])
        vector = tf.TensorShape([None])
        matrix = tf.TensorShape([None, longest])
        found = tf.while_loop(
            lambda places, *_: tf.size(places) > 0,
            step,
            (starts, ends, tf.fill([words, longest], ""), totals, results),
            shape_invariants=(vector, vector, matrix, matrix, tf.TensorShape(None)),
        )[-1].concat()
        found = tf.gather(found, tf.math.invert_permutation(found[:, 0]))
        return found[:, 1], found[:, 2]


def _reachable(ends: tf.Tensor, before: tf.Tensor) -> tf.Tensor:
    """In order, the places on the way by `before` from `ends` to -1. Each turn doubles a jump."""

    def step(met: tf.Tensor, jumps: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        new = tf.gather(jumps, met)
        met = tf.concat([met, *strings.where(new >= 0, new)], axis=0)
        return met, tf.where(jumps >= 0, tf.gather(jumps, tf.maximum(jumps, 0)), -1)

    met, _ = tf.while_loop(
        lambda met, jumps: tf.reduce_any(tf.gather(jumps, met) >= 0),
        step,
        (ends, before),
        shape_invariants=(tf.TensorShape([None]),) * 2,
    )
    return -tf.math.top_k(-met, tf.size(met)).values
