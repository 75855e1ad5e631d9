"""The character classes of the reference tokenisers, as regular expressions.

`\\p{Mn}` and its like follow the regular expression engine's Unicode version, which is not the
reference's. Asking the reference about every code point keeps the two in agreement.
"""

import dataclasses
import functools

import numpy as np
from tokenizers import Regex, normalizers, pre_tokenizers

# Planes 4 to 13 are unassigned, and planes 15 and 16 are private use, which the reference removes.
_PROBED = np.r_[0:0xD800, 0xE000:0x40000, 0xE0000:0xE1000]
_PRIVATE_PLANES = r"\x{F0000}-\x{FFFFD}\x{100000}-\x{10FFFD}"
# The reference keeps a digit as it is, and turns nothing else into one.
_SEPARATOR = "0"


@dataclasses.dataclass(frozen=True)
class CharacterClasses:
    """Each field is the inside of a `[...]` class."""

    removed: str
    whitespace: str
    accents: str
    cjk: str
    punctuation: str


@functools.cache
def character_classes() -> CharacterClasses:
    points = _PROBED[ord(_SEPARATOR) != _PROBED]
    text = _SEPARATOR.join(map(chr, points.tolist()))

    def normalized(option: str) -> np.ndarray:
        options = ("clean_text", "handle_chinese_chars", "strip_accents", "lowercase")
        normalizer = normalizers.BertNormalizer(**{name: name == option for name in options})
        return np.array(normalizer.normalize_str(text).split(_SEPARATOR), dtype=object)

    cleaned = normalized("clean_text")
    words = pre_tokenizers.BertPreTokenizer().pre_tokenize_str(text)
    isolated = [ord(word) for word, _ in words if len(word) == 1 and word != _SEPARATOR]
    padded = [len(piece) == 3 for piece in normalized("handle_chinese_chars")]
    return CharacterClasses(
        removed=_ranges(points[cleaned == ""]) + _PRIVATE_PLANES,
        whitespace=_ranges(points[cleaned == " "]),
        accents=_ranges(points[normalized("strip_accents") == ""]),
        cjk=_ranges(points[padded]),
        punctuation=_ranges(np.array(isolated)),
    )


@functools.cache
def byte_pair_classes() -> tuple[str, ...]:
    """The letters, the numbers and the spaces, at which byte-level BPE splits words."""
    text = "".join(map(chr, _PROBED.tolist()))
    others = (normalizers.Replace(Regex(rf"{kind}+"), "") for kind in (r"\P{L}", r"\P{N}", r"\S"))
    return tuple(_ranges(np.array([*map(ord, other.normalize_str(text))])) for other in others)


def _ranges(points: np.ndarray) -> str:
    runs = np.split(points, np.flatnonzero(np.diff(points) != 1) + 1)
    return "".join(rf"\x{{{run[0]:X}}}-\x{{{run[-1]:X}}}" for run in runs)
