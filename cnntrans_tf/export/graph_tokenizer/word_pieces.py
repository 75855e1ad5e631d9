"""BERT's WordPiece model in graph ops that TF Serving has."""

import tensorflow as tf
import tensorflow_text

from cnntrans_tf.backbone.vocabulary import Vocabulary
from cnntrans_tf.export.graph_tokenizer.strings import Pieces


class WordPieces:
    """Splits each word into the longest tokens that fit, from the left."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        rules = vocabulary.rules
        ids = {token: n for n, token in enumerate(vocabulary.tokens)}
        assert rules.unknown is not None
        self._max_characters = rules.max_word_characters
        self._unknown = vocabulary.tokens[rules.unknown]
        # The op refuses empty and repeated tokens. Their places get a space, which no word holds.
        pieces = [
            token if token and ids[token] == number else f" {number}"
            for number, token in enumerate(vocabulary.tokens)
        ]
        self._wordpiece = tensorflow_text.FastWordpieceTokenizer(
            pieces,
            suffix_indicator=rules.subword_prefix,
            max_bytes_per_word=4 * self._max_characters + 1,
            token_out_type=tf.int32,
            unknown_token=self._unknown,
            no_pretokenization=True,
        )

    def __call__(self, words: tf.Tensor) -> Pieces:
        too_long = tf.strings.length(words, unit="UTF8_CHAR") > self._max_characters
        pieces = self._wordpiece.tokenize(tf.where(too_long, self._unknown, words))
        return Pieces(pieces.values, tf.cast(pieces.row_lengths(), tf.int32))
