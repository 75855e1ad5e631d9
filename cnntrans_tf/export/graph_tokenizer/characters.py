"""The character classes of the reference tokenisers, each as the inside of a `[...]`.

`\\p{Mn}` and its like follow the regular expression engine's Unicode version, which is not the
reference's. Asking the reference about every code point keeps the two in agreement.
"""

import functools
from collections.abc import Callable, Iterable

import numpy as np
import tokenizers
from tokenizers import Regex, normalizers, pre_tokenizers

from cnntrans_tf.storage.disk_cache import DiskCache

# Planes 4 to 13 are unassigned, and planes 15 and 16 are private use, which BERT removes.
_PROBED = np.r_[0:0xD800, 0xE000:0x40000, 0xE0000:0xE1000]
_PRIVATE_PLANES = r"\x{F0000}-\x{FFFFD}\x{100000}-\x{10FFFD}"
# The reference keeps a digit as it is, and turns nothing else into one.
_SEPARATOR = "0"
_SEPARATED = _PROBED[ord(_SEPARATOR) != _PROBED]
_BERT_OPTIONS = ("clean_text", "handle_chinese_chars", "strip_accents", "lowercase")


def _kept(find: Callable[..., str]) -> Callable[..., str]:
    """Asking takes most of a second, so a machine does it once for each version of the library."""

    @functools.cache
    def kept(*arguments: str) -> str:
        key = [find.__name__, *arguments, tokenizers.__version__]
        return DiskCache("characters", key).read_or(lambda: find(*arguments))

    return kept


@_kept
def changed_to(result: str, normalizer: str) -> str:
    """Those that become `result`, under a normaliser or one of the options of BERT's."""
    found = ranges(_SEPARATED[_normalized(normalizer) == result])
    return found + _PRIVATE_PLANES if (result, normalizer) == ("", "clean_text") else found


@_kept
def cjk() -> str:
    return ranges(_SEPARATED[[len(piece) == 3 for piece in _normalized("handle_chinese_chars")]])


@_kept
def punctuation() -> str:
    words = pre_tokenizers.BertPreTokenizer().pre_tokenize_str(_text(_SEPARATED, _SEPARATOR))
    return ranges(ord(word) for word, _ in words if len(word) == 1 and word != _SEPARATOR)


@_kept
def word_characters() -> str:
    words = pre_tokenizers.Whitespace().pre_tokenize_str(f"a{_text(_PROBED, ' a')}")
    return ranges(ord(word[1]) for word, _ in words if len(word) == 2)


def letters() -> str:
    return _left_without(r"\P{L}+")


def numbers() -> str:
    return _left_without(r"\P{N}+")


def spaces() -> str:
    return _left_without(r"\S+")


@_kept
def grapheme_bases() -> str:
    """Those that a combining mark can join."""
    text = _text(_PROBED[_PROBED != 0x301], "\u0301\0") + "\u0301"
    return ranges(map(ord, _without_lone_characters(text).replace("\u0301", "")))


@_kept
def grapheme_marks() -> str:
    """Those that join the character before them."""
    return ranges(map(ord, _without_lone_characters("a" + _text(_PROBED, "\0a")).replace("a", "")))


def ranges(points: Iterable[int]) -> str:
    ordered = np.unique(list(points))
    runs = np.split(ordered, np.flatnonzero(np.diff(ordered) != 1) + 1)
    return "".join(rf"\x{{{run[0]:X}}}-\x{{{run[-1]:X}}}" for run in runs if len(run))


@_kept
def _left_without(pattern: str) -> str:
    return ranges(map(ord, normalizers.Replace(Regex(pattern), "").normalize_str(_text(_PROBED))))


@functools.lru_cache(maxsize=1)
def _normalized(name: str) -> np.ndarray:
    if name in _BERT_OPTIONS:
        normalizer = normalizers.BertNormalizer(**{each: each == name for each in _BERT_OPTIONS})
    else:
        normalizer = getattr(normalizers, name)()
    text = normalizer.normalize_str(_text(_SEPARATED, _SEPARATOR))
    return np.array(text.split(_SEPARATOR), dtype=object)


def _without_lone_characters(text: str) -> str:
    return normalizers.Replace(Regex(r"\y\p{Any}\y"), "").normalize_str(text)


def _text(points: np.ndarray, separator: str = "") -> str:
    return separator.join(map(chr, points.tolist()))
