"""A checkpoint's tokeniser files to a `Vocabulary`.

Hugging Face's `tokenizers` opens every layout, and its own account of the result is what we follow.
"""

import dataclasses
import json
from collections.abc import Mapping
from pathlib import Path

import tokenizers
from tokenizers import AddedToken, Tokenizer, models, normalizers, pre_tokenizers, processors

from cnntrans_tf.backbone.files import (
    KERAS_VOCABULARY,
    Json,
    UnsupportedError,
    load_json,
    optional_json,
)
from cnntrans_tf.backbone.vocabulary import Normalization, Rules, Vocabulary, describe_rules

_BERT_OPTIONS = {
    "do_lower_case": "lowercase",
    "strip_accents": "strip_accents",
    "tokenize_chinese_chars": "handle_chinese_chars",
}
_WORD_PIECE_CLASSES = ("Bert", "DistilBert", "Electra", "MobileBert", "MPNet")
_BYTE_PAIR_CLASSES = ("Roberta", "Bart", "Longformer")
_GENERIC_CLASSES = ("PreTrained", "TokenizersBackend")
# These split words with Python code, which a tokenizer.json cannot describe.
_PYTHON_CLASSES = ("BertJapanese", "Bertweet", "Phobert", "RoFormer")
_FLAGS = ("single_word", "lstrip", "rstrip", "normalized")


def read_vocabulary(folder: Path, model_type: str) -> Vocabulary:
    """As Transformers reads it: tokenizer.json, with what tokenizer_config.json says on top."""
    if (folder / KERAS_VOCABULARY).exists():
        lowercase = load_json(folder / "tokenizer.json")["config"]["lowercase"]
        ids = _numbered(_lines(folder / KERAS_VOCABULARY))
        return vocabulary_of(standard_tokenizer(ids, Normalization(lowercase, lowercase)), folder)
    options = optional_json(folder / "tokenizer_config.json")
    kind = _tokenizer_class(folder, options)
    if (folder / "tokenizer.json").exists():
        tokenizer = _open(folder / "tokenizer.json")
    else:
        tokenizer = _from_lists(folder, kind or model_type, options)
    if kind not in _GENERIC_CLASSES:
        apply_options(tokenizer, options)
    _add_tokens(tokenizer, folder, options)
    return vocabulary_of(tokenizer, folder)


def has_standard_rules(vocabulary: Vocabulary) -> bool:
    """Whether it differs from BERT's or RoBERTa's only in its tokens and its `normalization`."""
    if vocabulary.rules.model == "Unigram":
        return False
    merges: list[tuple[str, str]] | None = [] if vocabulary.rules.model == "BPE" else None
    try:
        standard = standard_tokenizer(
            _numbered(vocabulary.tokens), vocabulary.normalization, merges
        )
    except ValueError:  # Its special tokens have other names.
        return False
    return vocabulary.rules == _describe(standard)[0]


def _tokenizer_class(folder: Path, options: Json) -> str:
    """Such as `Bert` for `BertTokenizerFast`, or nothing if no file names one."""
    name = options.get("tokenizer_class") or load_json(folder / "config.json").get(
        "tokenizer_class"
    )
    kind = (name or "").removesuffix("Fast").removesuffix("Tokenizer")
    if kind in _PYTHON_CLASSES or options.get("auto_map"):
        raise UnsupportedError(f"has the tokeniser {name}, which splits text with code of its own")
    known = (*_WORD_PIECE_CLASSES, *_BYTE_PAIR_CLASSES, "")
    if kind not in known and not (folder / "tokenizer.json").exists():
        raise UnsupportedError(f"has the tokeniser {name} with no tokenizer.json")
    return kind


def _open(file: Path) -> Tokenizer:
    try:
        return Tokenizer.from_file(str(file))
    except Exception as error:  # The library raises no narrower type.
        raise ValueError(f"{file.name}: {error}") from error


def _from_lists(folder: Path, kind: str, options: Json) -> Tokenizer:
    """From vocab.txt, or from vocab.json and merges.txt."""
    if kind in ("xlm-roberta", "camembert", "deberta-v2"):
        raise UnsupportedError("has a SentencePiece tokeniser with no tokenizer.json")
    named = optional_json(folder / "special_tokens_map.json") | options
    specials = {}
    if kind.lower() == "mpnet":
        specials = {"cls": "<s>", "sep": "</s>", "pad": "<pad>", "mask": "<mask>"}
    for role in ("cls", "sep", "unk", "pad", "mask"):
        if token := named.get(f"{role}_token"):
            specials[role] = _added_token(token).content
    if kind in (*_BYTE_PAIR_CLASSES, "roberta"):
        ids, merges = byte_pairs(folder)
        return standard_tokenizer(ids, merges=merges, specials=specials)
    separators = 2 if kind.lower() == "mpnet" else 1
    return standard_tokenizer(word_pieces(folder), specials=specials, separators=separators)


def apply_options(tokenizer: Tokenizer, options: Json) -> None:
    if isinstance(tokenizer.normalizer, normalizers.BertNormalizer):
        for option in _BERT_OPTIONS.keys() & options.keys():
            setattr(tokenizer.normalizer, _BERT_OPTIONS[option], options[option])
    if isinstance(tokenizer.pre_tokenizer, pre_tokenizers.ByteLevel):
        default = tokenizer.pre_tokenizer.add_prefix_space
        tokenizer.pre_tokenizer.add_prefix_space = bool(options.get("add_prefix_space", default))


def _add_tokens(tokenizer: Tokenizer, folder: Path, options: Json) -> None:
    """Adds those that only the other files list."""
    named = optional_json(folder / "special_tokens_map.json") | options
    extra = named.get("additional_special_tokens") or named.get("extra_special_tokens") or []
    specials = [_added_token(token) for token in extra] if isinstance(extra, list) else []
    special = {token.content: token for token in specials}
    by_id = {
        number: special.get(content) or tokenizers.AddedToken(content)
        for content, number in optional_json(folder / "added_tokens.json").items()
    }
    by_id |= {int(n): _added_token(t) for n, t in options.get("added_tokens_decoder", {}).items()}
    present = {token.content for token in tokenizer.get_added_tokens_decoder().values()}
    for number, token in [*sorted(by_id.items()), *((None, token) for token in specials)]:
        if token.content not in present:
            present.add(token.content)
            tokenizer.add_tokens([token])
            if number not in (None, tokenizer.token_to_id(token.content)):
                raise ValueError(f"the added token {token.content!r} cannot have the id {number}")


def _added_token(token: str | Json) -> tokenizers.AddedToken:
    if isinstance(token, str):
        return tokenizers.AddedToken(token, normalized=False)
    return tokenizers.AddedToken(token["content"], **{f: token[f] for f in _FLAGS if f in token})


def _describe(tokenizer: Tokenizer) -> tuple[Rules, Json]:
    tokenizer.no_padding()
    tokenizer.no_truncation()
    content = json.loads(tokenizer.to_str())
    return describe_rules(tokenizer, content), content["model"]


def vocabulary_of(tokenizer: Tokenizer, folder: Path) -> Vocabulary:
    rules, model = _describe(tokenizer)
    if rules.model == "Unigram":
        tokens, scores = zip(*model["vocab"], strict=True)
        return Vocabulary(tokens, rules, scores=scores)
    vocabulary = Vocabulary(
        _in_order(model["vocab"]), rules, tuple(map(tuple, model.get("merges", ())))
    )
    # A list may hold a token twice. The library forgets its first place, which is hashed too.
    for file in (folder / KERAS_VOCABULARY, folder / "vocab.txt"):
        if file.exists() and _numbered(tokens := _lines(file)) == model["vocab"]:
            return dataclasses.replace(vocabulary, tokens=tokens)
    return vocabulary


def word_pieces(folder: Path) -> dict[str, int]:
    if (folder / "vocab.txt").exists() or not (folder / "tokenizer.json").exists():
        return _numbered(_lines(folder / "vocab.txt"))
    return _open(folder / "tokenizer.json").get_vocab(with_added_tokens=False)


def byte_pairs(folder: Path) -> tuple[dict[str, int], list[tuple[str, str]]]:
    if (folder / "merges.txt").exists() or not (folder / "tokenizer.json").exists():
        lines = (line for line in _lines(folder / "merges.txt") if not line.startswith("#version"))
        merges = [(left, right) for left, right in (line.split(" ") for line in lines if line)]
        return load_json(folder / "vocab.json"), merges
    model = json.loads(_open(folder / "tokenizer.json").to_str())["model"]
    return model["vocab"], list(map(tuple, model["merges"]))


def _numbered(tokens: tuple[str, ...]) -> dict[str, int]:
    return {token: number for number, token in enumerate(tokens)}


def _in_order(ids: dict[str, int]) -> tuple[str, ...]:
    """An id that no token has gets the empty string."""
    tokens = {number: token for token, number in ids.items()}
    return tuple(tokens.get(number, "") for number in range(max(tokens) + 1))


def _lines(file: Path) -> tuple[str, ...]:
    # Not `splitlines`: some vocabularies hold U+2028 as a token.
    return tuple(file.read_text(encoding="utf-8").removesuffix("\n").split("\n"))


_BERT = {"cls": "[CLS]", "sep": "[SEP]", "unk": "[UNK]", "pad": "[PAD]", "mask": "[MASK]"}
_ROBERTA = {"cls": "<s>", "sep": "</s>", "unk": "<unk>", "pad": "<pad>", "mask": "<mask>"}


def standard_tokenizer(
    ids: dict[str, int],
    normalization: Normalization | None = None,
    merges: list[tuple[str, str]] | None = None,
    specials: Mapping[str, str] | None = None,
    separators: int = 1,
) -> Tokenizer:
    """WordPiece, or with `merges` byte-level BPE, which always has two `separators` in a pair.

    `specials` renames special tokens, by roles such as `cls`.
    """
    names = {**(_BERT if merges is None else _ROBERTA), **(specials or {})}
    if absent := [names[role] for role in ("cls", "sep", "unk") if names[role] not in ids]:
        raise ValueError(f"its vocabulary lacks {', '.join(absent)}")
    if merges is None:
        tokenizer = Tokenizer(models.WordPiece(ids, unk_token=names["unk"]))
        tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        tokenizer.normalizer = normalizers.BertNormalizer()
        if normalization:
            tokenizer.normalizer.lowercase = normalization.lowercase
            tokenizer.normalizer.strip_accents = normalization.strip_accents
            tokenizer.normalizer.handle_chinese_chars = normalization.split_cjk
    else:
        if absent := [t for pair in merges for t in (*pair, "".join(pair)) if t not in ids]:
            raise ValueError(f"its merges need the token {absent[0]!r}, which its vocabulary lacks")
        tokenizer = Tokenizer(models.BPE(ids, merges))
        separators = 2
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    template = processors.BertProcessing if separators == 1 else processors.RobertaProcessing
    sep, cls = ((names[role], ids[names[role]]) for role in ("sep", "cls"))
    tokenizer.post_processor = template(sep, cls)
    present = [token for token in names.values() if token in ids]
    tokenizer.add_special_tokens([AddedToken(token, lstrip=token == "<mask>") for token in present])
    return tokenizer
