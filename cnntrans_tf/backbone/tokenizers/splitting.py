"""A tokeniser's stages, from raw texts to their ids."""

from collections.abc import Callable

import tensorflow as tf

from cnntrans_tf.backbone.tokenizers.added_tokens import AddedTokens
from cnntrans_tf.backbone.tokenizers.byte_pairs import BytePairs
from cnntrans_tf.backbone.tokenizers.normalizers import normalizers
from cnntrans_tf.backbone.tokenizers.pieces import Pieces, Splitter
from cnntrans_tf.backbone.tokenizers.pre_tokenizers import split_words
from cnntrans_tf.backbone.tokenizers.unigram import Unigram
from cnntrans_tf.backbone.tokenizers.vocabulary import AddedToken, Vocabulary
from cnntrans_tf.backbone.tokenizers.word_pieces import WordPieces

_MODELS: dict[str, Callable[[Vocabulary], Splitter]] = {
    "WordPiece": WordPieces,
    "BPE": BytePairs,
    "Unigram": Unigram,
}


def text_splitter(vocabulary: Vocabulary) -> Splitter:
    """In order: added tokens, normalisers, normalised added tokens, words, and the model."""
    rules = vocabulary.rules
    model = _MODELS[rules.model](vocabulary)
    steps = [normalizer for step in rules.normalizers for normalizer in normalizers(step)]

    def normalize(text: tf.Tensor) -> tf.Tensor:
        for step in steps:
            text = step(text)
        return text

    def by_words(text: tf.Tensor) -> Pieces:
        words, rows = split_words(text, rules.pre_tokenizers)
        return model(words).merged(rows, tf.size(text))

    late = [token for token in rules.added if token.normalized]
    if late:
        contents = normalize(tf.constant([token.content for token in late])).numpy()
        late = [t._replace(content=c.decode()) for t, c in zip(late, contents, strict=True) if c]
    split_normalized = _around(late, by_words)
    early = [token for token in rules.added if not token.normalized]
    return _around(early, lambda text: split_normalized(normalize(text)))


def _around(tokens: list[AddedToken], rest: Splitter) -> Splitter:
    return AddedTokens(tokens, rest) if tokens else rest
