"""The names that columns usually have, and what their values look like."""

import re
from collections.abc import Sequence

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
# The first name of each list wins outright. Two of the others are a tie.
TEXTS = ["text", "sentence", "review", "content", "message", "comment", "body", "tweet"]
TEXTS += ["document", "question", "utterance", "query", "texts", "reviewtext", "commenttext"]
LABELS = ["label", "labels", "class", "category", "target", "sentiment", "intent", "rating"]
LABELS += ["stars", "topic", "goldlabel", "isduplicate", "y"]
TITLES = ["title", "subject", "headline"]
KNOWN = {*TEXTS, *LABELS, *TITLES, *(name for pair in PAIRS for name in pair), "id", "idx", "index"}


def simple(name: str) -> str:
    return re.sub(r"[\W_]", "", name[:200].casefold())


def placed_name(place: int) -> str:
    """For a column with no name of its own."""
    return f"column {place + 1}"


def repeats(values: Sequence[str]) -> bool:
    return len(set(values)) <= len(values) / 2


def is_prose(values: Sequence[str]) -> bool:
    """Whether most values have several words, or are in a script that has no spaces."""
    starts = [value[:200] for value in values]
    wordy = (len(value.split()) > 1 or not value.isascii() for value in starts)
    lettered = (2 * sum(map(str.isalpha, value)) >= len(value) for value in starts)
    return sum(map(bool.__and__, wordy, lettered)) > len(values) / 2


def is_number(value: str) -> bool:
    return bool(re.fullmatch(r"[-+]?\d{1,30}([.,]\d+)?", value))
