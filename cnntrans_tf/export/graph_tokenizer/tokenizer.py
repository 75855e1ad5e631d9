"""Texts to packed token ids, in graph ops that TF Serving has."""

import tensorflow as tf

from cnntrans_tf.backbone.tokenizer import Tokenizer, Tokens
from cnntrans_tf.engines.packing import window_counts
from cnntrans_tf.export.graph_tokenizer.splitting import text_splitter
from cnntrans_tf.export.graph_tokenizer.strings import Pieces


class GraphTokenizer(tf.Module):
    """Gives what a `Tokenizer` does, as tensors."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        super().__init__()
        vocabulary = tokenizer.vocabulary
        self.max_length = tokenizer.max_length
        self.windows = tokenizer.windows
        self.prompt = tokenizer.prompt
        self._split = text_splitter(vocabulary)
        self._cls, self._sep, self._between, _ = vocabulary.rules.template

    def __call__(self, text: tf.Tensor, text_pair: tf.Tensor | None = None) -> Tokens:
        first = self._pieces(text)
        if text_pair is None:
            return self._single(first)
        second = self._pieces(text_pair)
        size = first.counts
        other = second.counts
        room = self.max_length - 2 - self._between
        # An odd token goes to the longer text, and to the second of two equal ones.
        share = tf.where(size > other, room - room // 2, room // 2)
        kept = tf.minimum(size, tf.maximum(room - other, share))
        cls, sep = (tf.fill([tf.size(text), 1], token) for token in (self._cls, self._sep))
        parts = [cls, _first(first, kept), *[sep] * self._between, _first(second, room - kept), sep]
        ids = tf.concat(parts, axis=1)
        lengths = tf.cast(ids.row_lengths(), tf.int32)
        segments = tf.ragged.range(lengths).values >= tf.gather(kept + 2, ids.value_rowids())
        full_lengths = size + other + 2 + self._between
        return Tokens(ids.values, tf.cast(segments, tf.int32), lengths, full_lengths)

    def _pieces(self, text: tf.Tensor) -> Pieces:
        # Bytes that are not UTF-8 become U+FFFD.
        text = tf.strings.unicode_transcode(text, "UTF-8", "UTF-8")
        return self._split(self.prompt + text if self.prompt else text)

    def _single(self, pieces: Pieces) -> Tokens:
        size = pieces.counts
        room = self.max_length - 2
        kept = tf.minimum(size, room * self.windows)
        lengths = kept + 2 * window_counts(kept, room)
        steps = tf.ragged.range(lengths, row_splits_dtype=tf.int32)
        rows = steps.value_rowids()
        step = steps.values
        window = step // self.max_length
        place = step - window * self.max_length
        is_last = (place == self.max_length - 1) | (step + 1 == tf.gather(lengths, rows))
        # Places in the pieces, after the two special tokens that are put before them.
        source = tf.gather(pieces.starts, rows) + window * room + place + 1
        source = tf.where(tf.equal(place, 0), 0, tf.where(is_last, 1, source))
        ids = tf.gather(tf.concat([[self._cls, self._sep], pieces.ids], axis=0), source)
        specials = 2 * tf.minimum(window_counts(size, room), self.windows)
        return Tokens(ids, tf.zeros_like(ids), lengths, size + specials)


def _first(pieces: Pieces, counts: tf.Tensor) -> tf.RaggedTensor:
    limits = pieces.starts + tf.minimum(pieces.counts, counts)
    return tf.gather(pieces.ids, tf.ragged.range(pieces.starts, limits))
