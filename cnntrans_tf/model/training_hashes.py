"""Which texts a model was trained on, as short hashes that do not give the texts back.

A row's hash is that of its most distinctive passage, whatever its case, punctuation and numbers.
So it is found again in a copy that has something added before or after.
"""

import collections
import hashlib
from collections.abc import Iterator, Sequence

import numpy as np

from cnntrans_tf.data import Examples
from cnntrans_tf.splits.near_copies import words_of

_PASSAGE_WORDS = 8
_MIN_WORDS = 3


def training_hashes(examples: Examples) -> np.ndarray:
    """One for each row, sorted and without repeats. A pair is hashed whole."""
    counts = collections.Counter(word for words in _words(examples) for word in set(words))

    def passage(words: list[str]) -> list[str]:
        if examples.pairs is not None or len(words) <= _PASSAGE_WORDS:
            return words
        commonness = np.log([counts[word] for word in words])
        start = np.convolve(commonness, np.ones(_PASSAGE_WORDS), "valid").argmin()
        return words[start : start + _PASSAGE_WORDS]

    return np.unique(np.array([_hash(passage(words)) for words in _words(examples)], "<u8"))


def were_trained_on(examples: Examples, hashes: np.ndarray | None) -> np.ndarray:
    """Marks the rows that hold a training row's passage."""
    if hashes is None:
        return np.zeros(len(examples), bool)
    known = set(hashes.tolist())
    found = [not known.isdisjoint(map(_hash, _passages(words))) for words in _words(examples)]
    return (np.array(found, bool) | np.isin(short_keys(examples.keys), hashes)) & examples.have_text


def short_keys(keys: np.ndarray) -> np.ndarray:
    """The first 64 bits of each row's key, for a model that was made without its texts.

    Models of format 1 and 2 have these too.

    >>> short_keys(np.array(["00000000000001ff" + "a" * 16], "S32")).tolist()
    [511]
    """
    digits = keys.astype("S16").tobytes().decode()
    return np.frombuffer(bytes.fromhex(digits), ">u8").astype("<u8")


def _words(examples: Examples) -> Iterator[list[str]]:
    return map(words_of, zip(*examples.text_columns, strict=True))


def _passages(words: list[str]) -> Iterator[list[str]]:
    """Those that may be a training row's. A short row must be over half of its copy."""
    yield words
    shortest = min(max(len(words) // 2 + 1, _MIN_WORDS), _PASSAGE_WORDS)
    for size in range(shortest, _PASSAGE_WORDS + 1):
        for start in range(len(words) - size + 1):
            yield words[start : start + size]


def _hash(words: Sequence[str]) -> int:
    text = " ".join(words).encode("utf-8", "surrogatepass")
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest())
