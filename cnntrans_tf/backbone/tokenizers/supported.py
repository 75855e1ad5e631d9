"""The rules of a Hugging Face tokeniser, or a refusal that names the one we cannot follow."""

import re
from typing import Any

from tokenizers import Tokenizer

from cnntrans_tf.backbone.files import UnsupportedError
from cnntrans_tf.backbone.tokenizers.vocabulary import AddedToken, Rules, Step, Template

UNICODE_FORMS = ("NFC", "NFD", "NFKC", "NFKD")
_NORMALIZERS = (
    *UNICODE_FORMS,
    *("BertNormalizer", "Lowercase", "Nmt", "Precompiled", "Replace", "Strip", "StripAccents"),
)
_PRE_TOKENIZERS = ("BertPreTokenizer", "Metaspace", "Whitespace", "WhitespaceSplit")
_MODEL_OPTIONS = ("byte_fallback", "dropout", "end_of_word_suffix", "fuse_unk", "ignore_merges")
# A run of one character, as in " {2,}". Richer patterns mean different things to different engines.
_SIMPLE_PATTERN = re.compile(r"[\w ▁](\+|\{[1-9],\})")


def describe_rules(tokenizer: Tokenizer, content: dict[str, Any]) -> Rules:
    """`content` is the tokeniser's JSON. Two that mean the same get equal rules."""
    model = content["model"]
    normalizers = tuple(map(_normalizer, _steps(content["normalizer"], "normalizers")))
    pre_tokenizers = _steps(content["pre_tokenizer"], "pretokenizers")
    if model["type"] not in ("WordPiece", "BPE", "Unigram"):
        raise UnsupportedError(f"has a {model['type']} tokeniser")
    if used := [option for option in _MODEL_OPTIONS if model.get(option)]:
        raise UnsupportedError(f"has a {model['type']} tokeniser with {used[0]}")
    if model["type"] == "BPE":
        pre_tokenizers, unknown = _byte_level(pre_tokenizers, model), None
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


def _byte_level(steps: list[Step], model: dict[str, Any]) -> list[Step]:
    plain = [step["type"] for step in steps] == ["ByteLevel"] and steps[0]["use_regex"]
    if not plain or model["continuing_subword_prefix"]:
        raise UnsupportedError("has a BPE tokeniser that is not byte-level like RoBERTa's")
    return [{key: steps[0][key] for key in ("type", "add_prefix_space")}]


def _added(token: dict[str, Any], normalizes: bool) -> AddedToken:
    if token["single_word"]:
        raise UnsupportedError(f"has the added token {token['content']!r} with single_word set")
    normalized = normalizes and token["normalized"]
    return AddedToken(token["content"], token["id"], normalized, token["lstrip"], token["rstrip"])


def _template(tokenizer: Tokenizer) -> Template:
    """Read off empty texts, since there are several ways to write one down."""
    single, pair = tokenizer.encode("").ids, tokenizer.encode("", "")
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
