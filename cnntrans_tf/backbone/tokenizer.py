"""BERT's WordPiece tokenisation in graph ops that TF Serving has."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf
import tensorflow_text

from cnntrans_tf.backbone.characters import character_classes
from cnntrans_tf.backbone.checkpoint import Normalization

_MAX_WORD_CHARACTERS = 100
# The reference matches special tokens in the raw text. To get through lower-casing and the split
# at punctuation, each travels as a control character, of which cleaning leaves none in the text.
_STAND_INS = {"[UNK]": "\1", "[CLS]": "\2", "[SEP]": "\3", "[PAD]": "\4", "[MASK]": "\5"}


class Tokens(NamedTuple):
    """Packed rows: `ids` and `segments` hold all rows end to end, with no padding."""

    ids: tf.Tensor
    segments: tf.Tensor
    lengths: tf.Tensor
    full_lengths: tf.Tensor  # Before truncation.


class Tokenizer(tf.Module):
    """Gives the ids of the Hugging Face `BertTokenizer`, truncated longest first."""

    def __init__(
        self, vocabulary: Sequence[str], normalization: Normalization, max_length: int
    ) -> None:
        super().__init__()
        self.normalization = normalization
        self.max_length = max_length
        ids = {token: index for index, token in enumerate(vocabulary)}
        self._cls, self._sep = ids["[CLS]"], ids["[SEP]"]
        self._specials = tuple(token for token in _STAND_INS if token in ids)
        # WordPiece refuses empty and repeated tokens. Their places get words that no text holds.
        pieces = [
            _STAND_INS.get(token, token) if token and ids[token] == index else f"\6{index}"
            for index, token in enumerate(vocabulary)
        ]
        self._wordpiece = tensorflow_text.FastWordpieceTokenizer(
            pieces,
            max_bytes_per_word=4 * _MAX_WORD_CHARACTERS + 1,
            token_out_type=tf.int32,
            unknown_token=_STAND_INS["[UNK]"],
            no_pretokenization=True,
        )

    def __call__(self, text: tf.Tensor, text_pair: tf.Tensor | None = None) -> Tokens:
        first = self._pieces(text)
        size = _row_lengths(first)
        cls, sep = (tf.fill([tf.size(text), 1], token) for token in (self._cls, self._sep))
        if text_pair is None:
            full_lengths = size + 2
            kept = tf.minimum(size, self.max_length - 2)
            parts = [cls, _first(first, kept), sep]
        else:
            second = self._pieces(text_pair)
            other = _row_lengths(second)
            full_lengths = size + other + 3
            room = self.max_length - 3
            # An odd token goes to the longer text, and to the second of two equal ones.
            share = room // 2 + tf.cast(size > other, tf.int32) * (room % 2)
            kept = tf.minimum(size, tf.maximum(room - other, share))
            parts = [cls, _first(first, kept), sep, _first(second, room - kept), sep]
        ids = tf.concat(parts, axis=1)
        lengths = _row_lengths(ids)
        segments = tf.ragged.range(lengths).values >= tf.gather(kept + 2, ids.value_rowids())
        return Tokens(ids.values, tf.cast(segments, tf.int32), lengths, full_lengths)

    def _pieces(self, text: tf.Tensor) -> tf.RaggedTensor:
        words = tf.strings.split(self._normalize(text))
        too_long = tf.strings.length(words.values, unit="UTF8_CHAR") > _MAX_WORD_CHARACTERS
        pieces = self._wordpiece.tokenize(tf.where(too_long, _STAND_INS["[UNK]"], words.values))
        return words.with_values(pieces).merge_dims(1, 2)

    def _normalize(self, text: tf.Tensor) -> tf.Tensor:
        classes = character_classes()
        replace = tf.strings.regex_replace
        text = tf.strings.unicode_transcode(text, "UTF-8", "UTF-8")
        # Marked now and removed later: a removal must not join two halves into a special token.
        text = replace(text, f"[{classes.removed}]", "\6")
        for token in self._specials:
            text = replace(text, re.escape(token), f" {_STAND_INS[token]} ")
        text = replace(text, "\6", "")
        text = replace(text, f"[{classes.whitespace}]+", " ")
        if self.normalization.split_cjk:
            text = replace(text, f"[{classes.cjk}]", r" \0 ")
        if self.normalization.strip_accents:
            text = replace(tensorflow_text.normalize_utf8(text, "NFD"), f"[{classes.accents}]", "")
        if self.normalization.lowercase:
            # The reference lowers each letter alone, so it never writes a final sigma.
            text = tf.strings.lower(replace(text, "\u03a3", "\u03c3"), encoding="utf-8")
        return replace(text, f"[{classes.punctuation}]", r" \0 ")


def _row_lengths(rows: tf.RaggedTensor) -> tf.Tensor:
    return tf.cast(rows.row_lengths(), tf.int32)


def _first(rows: tf.RaggedTensor, counts: tf.Tensor) -> tf.RaggedTensor:
    starts = rows.row_starts()
    limits = starts + tf.minimum(rows.row_lengths(), tf.cast(counts, starts.dtype))
    return tf.gather(rows.values, tf.ragged.range(starts, limits))
