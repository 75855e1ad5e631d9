"""A text's words, with their places in it."""

import itertools
import re
import unicodedata
from collections.abc import Iterator, Sequence

Span = tuple[int, int]
# Chinese and Japanese have no spaces, so each of their characters is a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(f"[{_UNSPACED}]|[^\\s{_UNSPACED}]+")


def find_words(text: str, most: int) -> list[Span]:
    """The first `most`, without the punctuation around them.

    >>> find_words("Well, it's (fine) !", 9)
    [(0, 4), (6, 10), (12, 16)]
    """
    return list(itertools.islice(_words(text), most))


def without(text: str, spans: Sequence[Span]) -> str:
    """The text less those words, which are in order."""
    starts, ends = [0, *(end for _, end in spans)], [*(start for start, _ in spans), len(text)]
    return "".join(text[start:end] for start, end in zip(starts, ends, strict=True))


def _words(text: str) -> Iterator[Span]:
    for match in _WORD.finditer(text):
        start, end = match.span()
        while start < end and unicodedata.category(text[start]).startswith("P"):
            start += 1
        while start < end and unicodedata.category(text[end - 1]).startswith("P"):
            end -= 1
        if start < end:
            yield start, end
