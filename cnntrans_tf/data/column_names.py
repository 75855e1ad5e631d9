"""The names that columns usually have, and what their values look like."""

import re
from collections.abc import Hashable, Sequence

PAIRS = [
    ("text", "textpair"),
    ("text1", "text2"),
    ("texta", "textb"),
    ("sentence1", "sentence2"),
    ("sentencea", "sentenceb"),
    ("question1", "question2"),
    ("premise", "hypothesis"),
    ("question", "sentence"),
    ("1string", "2string"),
]
TEXTS = ["text", "sentence", "review", "content", "message", "comment", "body", "tweet"]
TEXTS += ["document", "question", "utterance", "query", "texts", "reviewtext", "commenttext"]
TITLES = ["title", "subject", "headline", "summary", "reviewtitle"]
PLAIN_LABELS = ["label", "labels", "goldlabel"]
# These may also name what a text is about, so they beat no other column that could be the label.
WEAK_LABELS = ["target", "topic", "y"]
LABELS = [*PLAIN_LABELS, *WEAK_LABELS, "class", "category", "sentiment", "intent", "stance"]
LABELS += ["rating", "stars", "isduplicate", "annotation"]
KNOWN = {*TEXTS, *LABELS, *TITLES, *(name for pair in PAIRS for name in pair), "id", "idx", "index"}
MODELS_OUTPUT = re.compile(r"^pred$|predict|suggest|confidence")
SPLITS = dict.fromkeys(["train", "training"], "train") | dict.fromkeys(["test", "testing"], "test")
SPLITS |= dict.fromkeys(["validation", "valid", "val", "dev", "eval"], "validation")

_NO_TEXT = re.compile(r'\{"|\[["{]|\w+://\S+$|(\S+ ){0,4}\S*\w\.[a-z]\w{1,3}$')


def simple(name: str) -> str:
    return re.sub(r"[\W_]", "", name[:200].casefold())


def stem(name: str) -> str:
    """A simple name without its number, so that `label`, `Label 2` and their like are equal."""
    return re.sub(r"(column)?\d+$", "", simple(name))


def placed_name(place: int) -> str:
    """For a column with no name of its own."""
    return f"column {place + 1}"


def repeats(values: Sequence[str]) -> bool:
    return len(set(values)) <= len(values) / 2


def are_references(values: Sequence[str]) -> bool:
    """Whether most are files' names, addresses or JSON."""
    return sum(bool(_NO_TEXT.match(value[:200])) for value in values) > len(values) / 2


def has_words(values: Sequence[str]) -> bool:
    worded = (not value.isascii() or any(map(str.isalpha, value[:200])) for value in values)
    return sum(worded) > len(values) / 2


def is_prose(values: Sequence[str]) -> bool:
    """Whether most values have several words, or are in a script that has no spaces."""
    starts = [value[:200] for value in values]
    wordy = (len(value.split()) > 1 or not value.isascii() for value in starts)
    lettered = (2 * sum(map(str.isalpha, value)) >= len(value) for value in starts)
    return sum(map(bool.__and__, wordy, lettered)) > len(values) / 2


def could_be_labels(values: Sequence[str], rows: int) -> bool:
    """Whether most of the rows have one, and they repeat without being all the same."""
    return len(values) > rows / 2 and repeats(values) and len(set(values)) > 1


def say_the_same(first: Sequence[Hashable], second: Sequence[Hashable]) -> bool:
    """Whether two columns sort their rows into the same groups, under whatever names."""
    groups = len(set(zip(first, second, strict=False)))
    return groups == len(set(first)) == len(set(second)) < len(first)


def is_number(value: str) -> bool:
    return bool(re.fullmatch(r"[-+]?\d{1,30}([.,]\d+)?", value))
