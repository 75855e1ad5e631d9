"""Splitting normalised texts into words, as the pre-tokenisers of `tokenizers` do."""

from collections.abc import Sequence

import tensorflow as tf

from cnntrans_tf.backbone.tokenizers import characters, strings
from cnntrans_tf.backbone.tokenizers.strings import MARK
from cnntrans_tf.backbone.tokenizers.vocabulary import Step


def split_words(text: tf.Tensor, steps: Sequence[Step]) -> list[tf.Tensor]:
    """The words, none of them empty, and the number of the text that each is from."""
    words, rows = text, tf.range(tf.size(text))
    for step in steps:
        words, sources = strings.split(_marked(words, step))
        words, rows = strings.where(tf.not_equal(words, ""), words, tf.gather(rows, sources))
    return [words, rows]


def _marked(text: tf.Tensor, step: Step) -> tf.Tensor:
    replace, spaces = tf.strings.regex_replace, characters.spaces()
    if step["type"] == "Metaspace":
        symbol = step["replacement"]
        text = replace(text, " ", symbol)
        if step["prepend_scheme"] == "always":
            text = replace(text, f"^[^{strings.literal(symbol)}]", symbol + r"\0")
        return replace(text, strings.literal(symbol), MARK + rb"\0") if step["split"] else text
    if step["type"] == "ByteLevel":
        return _byte_level(replace(text, "^[^ ]", r" \0") if step["add_prefix_space"] else text)
    if step["type"] == "BertPreTokenizer":
        text = replace(text, f"[{characters.punctuation()}]", r" \0 ")
    if step["type"] == "Whitespace":
        text = replace(text, f"[{characters.word_characters()}]+", r" \0 ")
    return replace(text, f"[{spaces}]+", MARK)


def _byte_level(text: tf.Tensor) -> tf.Tensor:
    letters, numbers, spaces = characters.letters(), characters.numbers(), characters.spaces()
    # The reference looks ahead, to leave the last space before a word to that word.
    text = tf.strings.regex_replace(text, f"[{spaces}][^{spaces}]", MARK + rb"\0")
    others = f"^{spaces}{letters}{numbers}"
    word = f"'(?:s|t|re|ve|m|ll|d)| ?[{letters}]+| ?[{numbers}]+| ?[{others}]+|[{spaces}]+"
    return tf.strings.regex_replace(text, word, rb"\0" + MARK)
