"""A checkpoint's tokens, and the rules by which its tokeniser finds them."""

import dataclasses
import re
from typing import NamedTuple

from tokenizers import Tokenizer

from cnntrans_tf.backbone.files import Json, UnsupportedError

# A normaliser or a pre-tokeniser, as tokenizer.json spells it.
Step = Json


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

    def to_json(self) -> Json:
        """A tokenizer.json that splits texts so, and adds no special tokens."""
        rules = self.rules
        added = [
            {**token._asdict(), "single_word": False, "special": True} for token in rules.added
        ]
        # The rules of a byte-level step leave out what never varies.
        splitters = [
            {"trim_offsets": True, "use_regex": True, **step}
            if step["type"] == "ByteLevel"
            else step
            for step in rules.pre_tokenizers
        ]
        return {
            "version": "1.0",
            "truncation": None,
            "padding": None,
            "added_tokens": added,
            "normalizer": {"type": "Sequence", "normalizers": list(rules.normalizers)},
            "pre_tokenizer": {"type": "Sequence", "pretokenizers": splitters},
            "post_processor": None,
            "decoder": None,
            "model": {"type": rules.model, **self._model()},
        }

    def _model(self) -> Json:
        rules = self.rules
        if rules.model == "Unigram":
            scored = list(zip(self.tokens, self.scores, strict=True))
            return {"unk_id": rules.unknown, "vocab": scored}
        ids = {token: number for number, token in enumerate(self.tokens)}
        if rules.model == "BPE":
            return {"vocab": ids, "merges": self.merges}
        return {
            "vocab": ids,
            "unk_token": self.tokens[rules.unknown or 0],
            "continuing_subword_prefix": rules.subword_prefix,
            "max_input_chars_per_word": rules.max_word_characters,
        }


UNICODE_FORMS = ("NFC", "NFD", "NFKC", "NFKD")
_NORMALIZERS = (
    *UNICODE_FORMS,
    *("BertNormalizer", "Lowercase", "Nmt", "Precompiled", "Replace", "Strip", "StripAccents"),
)
_PRE_TOKENIZERS = ("BertPreTokenizer", "Metaspace", "Whitespace", "WhitespaceSplit")
_MODEL_OPTIONS = ("byte_fallback", "dropout", "end_of_word_suffix", "fuse_unk", "ignore_merges")
# A run of one character, as in " {2,}". Richer patterns mean different things to different engines.
_SIMPLE_PATTERN = re.compile(r"[\w ▁](\+|\{[1-9],\})")


def describe_rules(tokenizer: Tokenizer, content: Json) -> Rules:
    """`content` is the tokeniser's JSON. Two that mean the same get equal rules."""
    model = content["model"]
    normalizers = tuple(map(_normalizer, _steps(content["normalizer"], "normalizers")))
    pre_tokenizers = _steps(content["pre_tokenizer"], "pretokenizers")
    if model["type"] not in ("WordPiece", "BPE", "Unigram"):
        raise UnsupportedError(f"has a {model['type']} tokeniser")
    if used := [option for option in _MODEL_OPTIONS if model.get(option)]:
        raise UnsupportedError(f"has a {model['type']} tokeniser with {used[0]}")
    if model["type"] == "BPE":
        pre_tokenizers = _byte_level(pre_tokenizers, model)
        unknown = None
    else:
        _check_pre_tokenizers(pre_tokenizers)
        unknown = model["vocab"][model["unk_token"]] if "unk_token" in model else model["unk_id"]
        if unknown is None:
            raise UnsupportedError("has a tokeniser with no token for unknown text")
    return Rules(
        model["type"],
        normalizers,
        tuple(pre_tokenizers),
        tuple(_added(token, bool(normalizers)) for token in content["added_tokens"]),
        _template(tokenizer),
        unknown,
        model.get("continuing_subword_prefix") or "",
        model.get("max_input_chars_per_word", 0),
    )


def _steps(step: Step | None, key: str) -> list[Step]:
    if step and step["type"] == "Sequence":
        return [inner for part in step[key] for inner in _steps(part, key)]
    return [step] if step else []


def _normalizer(step: Step) -> Step:
    if step["type"] not in _NORMALIZERS:
        raise UnsupportedError(f"has a tokeniser with the normaliser {step['type']}")
    if (pattern := step.get("pattern", {}).get("Regex")) and not _SIMPLE_PATTERN.fullmatch(pattern):
        raise UnsupportedError(f"has a tokeniser that replaces the pattern {pattern!r}")
    if step["type"] == "BertNormalizer" and step["strip_accents"] is None:
        return step | {"strip_accents": step["lowercase"]}
    return step


def _check_pre_tokenizers(steps: list[Step]) -> None:
    if not steps:
        raise UnsupportedError("has a tokeniser with no pre-tokeniser")
    for step in steps:
        if step["type"] not in _PRE_TOKENIZERS:
            raise UnsupportedError(f"has a tokeniser with the pre-tokeniser {step['type']}")
        if step.get("prepend_scheme") == "first":
            raise UnsupportedError("has a tokeniser whose Metaspace marks only the first word")


def _byte_level(steps: list[Step], model: Json) -> list[Step]:
    plain = [step["type"] for step in steps] == ["ByteLevel"] and steps[0]["use_regex"]
    if not plain or model["continuing_subword_prefix"]:
        raise UnsupportedError("has a BPE tokeniser that is not byte-level like RoBERTa's")
    return [{key: steps[0][key] for key in ("type", "add_prefix_space")}]


def _added(token: Json, normalizes: bool) -> AddedToken:
    if token["single_word"]:
        raise UnsupportedError(f"has the added token {token['content']!r} with single_word set")
    normalized = normalizes and token["normalized"]
    return AddedToken(token["content"], token["id"], normalized, token["lstrip"], token["rstrip"])


def _template(tokenizer: Tokenizer) -> Template:
    """Read off empty texts, since there are several ways to write one down."""
    single = tokenizer.encode("").ids
    pair = tokenizer.encode("", "")
    if not single:  # The file has no template, so it gets BERT's or RoBERTa's.
        ids = tokenizer.get_vocab()
        if "[CLS]" in ids:
            return Template(ids["[CLS]"], ids["[SEP]"], 1, 1)
        if "<s>" in ids:
            return Template(ids["<s>"], ids["</s>"], 2, 0)
    separators = len(pair.ids) - 2
    is_usual = len(single) == 2 and pair.ids == [single[0], *[single[1]] * (separators + 1)]
    if not is_usual or not tokenizer.encode("a").special_tokens_mask[0]:
        raise UnsupportedError("has a tokeniser that does not put a text between [CLS] and [SEP]")
    return Template(single[0], single[1], separators, pair.type_ids[-1])
