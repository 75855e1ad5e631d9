"""Whether a backbone suits the texts, in their language and their length."""

import functools
import re
import weakref
from collections.abc import Sequence

import numpy as np
from py3langid import langid

from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.backbone.config import MULTILINGUAL_BACKBONE
from cnntrans_tf.backbone.declared import declared_by
from cnntrans_tf.backbone.vocabulary import Vocabulary
from cnntrans_tf.data import Examples
from cnntrans_tf.errors import option
from cnntrans_tf.runtime.progress import log

_MAX_UNKNOWN = 0.05
_UNKNOWN_ROWS = 100
_UNKNOWN_CHARACTERS = 200
_reported: weakref.WeakSet[Backbone] = weakref.WeakSet()


def report_coverage(examples: Examples, backbone: Backbone) -> None:
    name = backbone.checkpoint.name
    other = MULTILINGUAL_BACKBONE
    advice = (
        ""
        if name == other
        else f" Try {option('backbone', 'auto')}, or {option('backbone', other)}."
    )
    if (share := _unknown_share(examples, backbone)) > _MAX_UNKNOWN:
        log.warning(
            f"{share:.0%} of the tokens of {examples.source} become [UNK], which {name} cannot "
            f"tell apart.{advice}"
        )
    elif _is_uncovered(examples, backbone):
        log.warning(
            f"Many rows of {examples.source} seem to be in a language other than English, and "
            f"{name} covers only English.{advice}"
        )


def report_declared_length(backbone: Backbone, longest: int) -> None:
    """Once for a job. `longest` is the most tokens in a row."""
    most = declared_by(backbone.checkpoint).max_length
    if most and most < min(longest, backbone.max_length) and backbone not in _reported:
        _reported.add(backbone)
        log.warning(
            f"{backbone.checkpoint.name} declares a maximum length of {most} tokens, and "
            f"{backbone.max_length} is in use (see {option('max_length')}). The longest row has "
            f"{longest}."
        )


def _is_uncovered(examples: Examples, backbone: Backbone) -> bool:
    try:
        is_other = any(map(is_foreign, examples.text_columns))
    except OSError:  # The language model is unpacked on disk. No job should fail for a warning.
        return False
    return is_other and is_english_only(backbone.checkpoint.vocabulary)


def _unknown_share(examples: Examples, backbone: Backbone) -> float:
    step = max(1, len(examples) // _UNKNOWN_ROWS)
    texts = (text for column in examples.text_columns for text in column[::step])
    sample = Examples([text[:_UNKNOWN_CHARACTERS] for text in texts])
    ids = np.concatenate(backbone.tokenizer.token_ids(sample))[:, 0]
    rules = backbone.checkpoint.vocabulary.rules
    words = ids[(ids != rules.template.cls) & (ids != rules.template.sep)]
    return np.sum(words == rules.unknown) / max(1, len(words))


_SAMPLE_ROWS = 200
_SAMPLE_CHARACTERS = 300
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
