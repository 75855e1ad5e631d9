"""Whether texts are in English, and whether a vocabulary was made for English alone."""

import functools
import re
from collections.abc import Sequence

from py3langid import langid

from cnntrans_tf.backbone.tokenizers.vocabulary import Vocabulary

_SAMPLE_ROWS, _SAMPLE_CHARACTERS = 200, 300
_FOREIGN_ROWS = 0.2
_FOREIGN_ODDS = 30  # Against English. Lower ones take lists of names for another language.
_MULTILINGUAL_TOKENS = 100_000
_FOREIGN_LETTERS = 0.05
# Most English texts have one. They spare such data the half second that the model takes to load.
_ENGLISH_WORD = re.compile(r"\b(the|and|of|to|is|it|my|you|for|with|this|that|what|how)\b", re.I)


def is_foreign(texts: Sequence[str]) -> bool:
    """Whether a fifth of the texts or more are in languages other than English."""
    sample = [text[:_SAMPLE_CHARACTERS] for text in texts[:: 1 + len(texts) // _SAMPLE_ROWS]]
    doubtful = [text for text in sample if not _ENGLISH_WORD.search(text)]
    needed = _FOREIGN_ROWS * len(sample)
    return len(doubtful) >= needed and sum(map(_is_other_language, doubtful)) >= needed


def is_english_only(vocabulary: Vocabulary) -> bool:
    if len(vocabulary.tokens) >= _MULTILINGUAL_TOKENS:
        return False
    words = [word for token in vocabulary.tokens if (word := token.lstrip("Ġ▁")).isalpha()]
    foreign = sum(len(word) for word in words if not word.isascii())
    if foreign > _FOREIGN_LETTERS * sum(map(len, words)):
        return False
    return not _is_other_language(" ".join([word for word in words if word.isascii()][:5000]))


def _is_other_language(text: str) -> bool:
    if not any(map(str.isalpha, text)):
        return False
    chances = dict(_identifier().rank(text.encode(errors="replace")))
    return max(chances.values()) > _FOREIGN_ODDS * chances["en"]


@functools.cache
def _identifier() -> langid.LanguageIdentifier:
    return langid.LanguageIdentifier.from_model_file(langid.MODEL_FILE, norm_probs=True)
