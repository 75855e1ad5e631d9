"""A checkpoint's tokens, and the settings of its tokeniser."""

import dataclasses
import json
from pathlib import Path
from typing import Any

KERAS_VOCABULARY = "assets/tokenizer/vocabulary.txt"


@dataclasses.dataclass(frozen=True)
class Normalization:
    lowercase: bool = True
    strip_accents: bool = True
    split_cjk: bool = True


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    """WordPiece, or byte-level BPE if it has `merges`."""

    tokens: tuple[str, ...] = dataclasses.field(repr=False)
    normalization: Normalization = Normalization()
    merges: tuple[tuple[str, str], ...] | None = dataclasses.field(default=None, repr=False)

    def __post_init__(self) -> None:
        if absent := set(self.specials) - set(self.tokens):
            raise ValueError(f"its vocabulary lacks {', '.join(sorted(absent))}")

    @property
    def specials(self) -> tuple[str, str, str]:
        """The tokens that start a row, end a text and stand for an unknown word."""
        return ("[CLS]", "[SEP]", "[UNK]") if self.merges is None else ("<s>", "</s>", "<unk>")

    @property
    def special_ids(self) -> list[int]:
        """A token that is listed twice goes by its last place, as in the reference."""
        return [len(self.tokens) - 1 - self.tokens[::-1].index(token) for token in self.specials]


def load_json(path: Path) -> dict[str, Any]:
    return json.loads(path.read_text(encoding="utf-8"))


def read_word_pieces(folder: Path) -> Vocabulary:
    if (folder / KERAS_VOCABULARY).exists():
        lowercase = load_json(folder / "tokenizer.json")["config"]["lowercase"]
        return Vocabulary(_lines(folder / KERAS_VOCABULARY), Normalization(lowercase, lowercase))
    options = _options(folder)
    lowercase = options.get("do_lower_case", True)
    strip_accents = options.get("strip_accents")
    normalization = Normalization(
        lowercase,
        lowercase if strip_accents is None else strip_accents,
        options.get("tokenize_chinese_chars", True),
    )
    if (folder / "vocab.txt").exists() or not (folder / "tokenizer.json").exists():
        return Vocabulary(_lines(folder / "vocab.txt"), normalization)
    return Vocabulary(_in_order(_model(folder, "WordPiece")["vocab"]), normalization)


def read_byte_pairs(folder: Path) -> Vocabulary:
    if _options(folder).get("add_prefix_space"):
        raise ValueError("its tokeniser adds a space before each text")
    if (folder / "merges.txt").exists():
        ids = load_json(folder / "vocab.json")
        merges = [line for line in _lines(folder / "merges.txt") if not line.startswith("#version")]
    else:
        model = _model(folder, "BPE")
        ids, merges = model["vocab"], model["merges"]
    pairs = (merge.split(" ") if isinstance(merge, str) else merge for merge in merges if merge)
    untouched = Normalization(lowercase=False, strip_accents=False, split_cjk=False)
    return Vocabulary(_in_order(ids), untouched, tuple((a, b) for a, b in pairs))


def _options(folder: Path) -> dict[str, Any]:
    file = folder / "tokenizer_config.json"
    return load_json(file) if file.exists() else {}


def _model(folder: Path, kind: str) -> dict[str, Any]:
    """Transformers 5 saves the vocabulary only inside tokenizer.json."""
    model = load_json(folder / "tokenizer.json")["model"]
    if model.get("type", kind) != kind:
        raise ValueError(f"its tokeniser is {model['type']}")
    return model


def _in_order(ids: dict[str, int]) -> tuple[str, ...]:
    if sorted(ids.values()) != list(range(len(ids))):
        raise ValueError("its vocabulary has gaps")
    return tuple(sorted(ids, key=ids.__getitem__))


def _lines(file: Path) -> tuple[str, ...]:
    # Not `splitlines`: some vocabularies hold U+2028 as a token.
    return tuple(file.read_text(encoding="utf-8").removesuffix("\n").split("\n"))
