"""Texts to packed token ids, in graph ops that TF Serving has."""

import functools
from typing import NamedTuple

import tensorflow as tf

from cnntrans_tf.backbone.tokenizers.pieces import Pieces
from cnntrans_tf.backbone.tokenizers.splitting import text_splitter
from cnntrans_tf.backbone.tokenizers.vocabulary import Vocabulary


class Tokens(NamedTuple):
    """Packed rows: `ids` and `segments` hold all rows end to end, with no padding."""

    ids: tf.Tensor
    segments: tf.Tensor
    lengths: tf.Tensor
    full_lengths: tf.Tensor  # Before truncation.


class Tokenizer(tf.Module):
    """Gives the ids of the checkpoint's Hugging Face tokeniser, truncated longest first.

    With several `windows`, a single text goes on in up to that many. Each has its own special
    tokens, and all but the last are `max_length` long. `prompt` goes before each text.
    """

    def __init__(
        self, vocabulary: Vocabulary, max_length: int, windows: int = 1, prompt: str = ""
    ) -> None:
        super().__init__()
        self.max_length = max_length
        self.windows = windows
        self.prompt = prompt
        self._split = text_splitter(vocabulary)
        self._cls, self._sep, self._between, _ = vocabulary.rules.template
        function = tf.function(self.__call__, autograph=False)
        spec = tf.TensorSpec([None], tf.string)
        self._graph = functools.cache(lambda n: function.get_concrete_function(*[spec] * n))

    def traced(self, *texts: tf.Tensor) -> Tokens:
        """The same, as one graph for single texts and one for pairs."""
        return self._graph(len(texts))(*texts)

    def __call__(self, text: tf.Tensor, text_pair: tf.Tensor | None = None) -> Tokens:
        first = self._pieces(text)
        if text_pair is None:
            return self._single(first)
        second = self._pieces(text_pair)
        size, other = first.counts, second.counts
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
        size, room = pieces.counts, self.max_length - 2
        kept = tf.minimum(size, room * self.windows)
        lengths = kept + 2 * window_counts(kept, room)
        steps = tf.ragged.range(lengths, row_splits_dtype=tf.int32)
        rows, step = steps.value_rowids(), steps.values
        window = step // self.max_length
        place = step - window * self.max_length
        is_last = (place == self.max_length - 1) | (step + 1 == tf.gather(lengths, rows))
        # Places in the pieces, after the two special tokens that are put before them.
        source = tf.gather(pieces.starts, rows) + window * room + place + 1
        source = tf.where(tf.equal(place, 0), 0, tf.where(is_last, 1, source))
        ids = tf.gather(tf.concat([[self._cls, self._sep], pieces.ids], axis=0), source)
        specials = 2 * tf.minimum(window_counts(size, room), self.windows)
        return Tokens(ids, tf.zeros_like(ids), lengths, size + specials)


def window_counts(lengths: tf.Tensor, size: int) -> tf.Tensor:
    return tf.maximum((lengths + size - 1) // size, 1)


def _first(pieces: Pieces, counts: tf.Tensor) -> tf.RaggedTensor:
    limits = pieces.starts + tf.minimum(pieces.counts, counts)
    return tf.gather(pieces.ids, tf.ragged.range(pieces.starts, limits))
