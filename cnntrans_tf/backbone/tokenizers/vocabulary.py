"""A checkpoint's tokens, and the rules by which its tokeniser finds them."""

import dataclasses
from typing import Any, NamedTuple

# A normaliser or a pre-tokeniser, as tokenizer.json spells it.
Step = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Normalization:
    """The options of BERT's normaliser."""

    lowercase: bool = True
    strip_accents: bool = True
    split_cjk: bool = True


class AddedToken(NamedTuple):
    """It is matched whole, in the raw or the `normalized` text, and may take the spaces by it."""

    content: str
    id: int
    normalized: bool
    lstrip: bool
    rstrip: bool


class Template(NamedTuple):
    """A row is `cls A sep`, and a pair `cls A sep B sep` with `separators` between its texts."""

    cls: int
    sep: int
    separators: int
    second_segment: int  # The segment embedding that B gets.


@dataclasses.dataclass(frozen=True)
class Rules:
    """A text passes `normalizers`, then `pre_tokenizers`, and then `model` splits each word."""

    model: str
    normalizers: tuple[Step, ...]
    pre_tokenizers: tuple[Step, ...]
    added: tuple[AddedToken, ...]
    template: Template
    unknown: int | None
    subword_prefix: str
    max_word_characters: int


@dataclasses.dataclass(frozen=True, repr=False)
class Vocabulary:
    """Byte-level BPE has `merges`, and Unigram has a score for each token."""

    tokens: tuple[str, ...]
    rules: Rules
    merges: tuple[tuple[str, str], ...] = ()
    scores: tuple[float, ...] = ()

    @property
    def normalization(self) -> Normalization:
        for step in self.rules.normalizers:
            if step["type"] == "BertNormalizer":
                keys = ("lowercase", "strip_accents", "handle_chinese_chars")
                return Normalization(*(step[key] for key in keys))
        return Normalization(lowercase=False, strip_accents=False, split_cjk=False)
