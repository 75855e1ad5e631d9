"""BERT's WordPiece tokenisation in graph ops that TF Serving has."""

import re

import tensorflow as tf
import tensorflow_text

from cnntrans_tf.backbone.tokenizers.characters import character_classes
from cnntrans_tf.backbone.tokenizers.vocabulary import Vocabulary

_MAX_WORD_CHARACTERS = 100
# The reference matches special tokens in the raw text. To get through lower-casing and the split
# at punctuation, each travels as a control character, of which cleaning leaves none in the text.
_STAND_INS = {"[UNK]": "\1", "[CLS]": "\2", "[SEP]": "\3", "[PAD]": "\4", "[MASK]": "\5"}


class WordPieces(tf.Module):
    """From a batch of texts to the ids of Hugging Face's `BertTokenizer`, as a ragged tensor."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.normalization = vocabulary.normalization
        ids = {token: index for index, token in enumerate(vocabulary.tokens)}
        self._specials = tuple(token for token in _STAND_INS if token in ids)
        # WordPiece refuses empty and repeated tokens. Their places get words that no text holds.
        pieces = [
            _STAND_INS.get(token, token) if token and ids[token] == index else f"\6{index}"
            for index, token in enumerate(vocabulary.tokens)
        ]
        self._wordpiece = tensorflow_text.FastWordpieceTokenizer(
            pieces,
            max_bytes_per_word=4 * _MAX_WORD_CHARACTERS + 1,
            token_out_type=tf.int32,
            unknown_token=_STAND_INS["[UNK]"],
            no_pretokenization=True,
        )

    def __call__(self, text: tf.Tensor) -> tf.RaggedTensor:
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
