"""Tokens that are matched whole, before the rest of a text is split."""

from collections.abc import Sequence

import tensorflow as tf

from cnntrans_tf.backbone.tokenizers import characters, strings
from cnntrans_tf.backbone.tokenizers.pieces import Pieces, Splitter
from cnntrans_tf.backbone.tokenizers.vocabulary import AddedToken


class AddedTokens:
    """Finds `tokens`, leftmost and then longest first, and gives what lies between to `rest`."""

    def __init__(self, tokens: Sequence[AddedToken], rest: Splitter) -> None:
        self._tokens, self._rest = tokens, rest
        contents = [token.content for token in tokens]
        self._index = strings.StringIndex(contents)
        self._pattern = "|".join(map(strings.literal, sorted(contents, key=len, reverse=True)))

    def __call__(self, text: tf.Tensor) -> Pieces:
        between, matches, rows = strings.split_at_matches(text, self._pattern)
        found, absent = self._index(matches), len(self._tokens)
        spaces = f"[{characters.spaces()}]+"
        sides = {
            f"{spaces}$": ([token.lstrip for token in self._tokens], found),
            f"^{spaces}": ([t.rstrip for t in self._tokens], strings.shift(found, -1, absent)),
        }
        for pattern, (strips, neighbours) in sides.items():
            if any(strips):
                stripped = tf.strings.regex_replace(between, pattern, "")
                between = tf.where(tf.gather([*strips, False], neighbours), stripped, between)
        rest, is_token = self._rest(between), found < absent
        ids = tf.gather([token.id for token in self._tokens], strings.where(is_token, found)[0])
        both = Pieces(
            tf.concat([rest.ids, ids], axis=0),
            tf.concat([rest.counts, tf.cast(is_token, tf.int32)], axis=0),
        )
        in_turns = tf.reshape(tf.range(tf.size(found))[:, None] + [0, tf.size(found)], [-1])
        return both.take(in_turns).merged(tf.reshape(rows[:, None] + [0, 0], [-1]), tf.size(text))
