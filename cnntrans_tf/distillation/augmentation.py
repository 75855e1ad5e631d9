"""More texts for the teacher to answer, made from those that there are."""

import collections
import itertools
import random
from collections.abc import Sequence

from cnntrans_tf.explanation.deletion import find_words

# Texts are added until there are this many rows or words, whichever comes first.
_ROWS = 80_000
_WORDS = 900_000
_MAX_COPIES = 30  # Of each real text, on average.
_MAX_WORDS = 30  # Of a longer text, a passage of this length is used.
_CHANGED = 0.2
_FRAME_WORDS = 100
_NEW_WORDS = 30_000


def augment(texts: Sequence[str], tokens: Sequence[str], seed: int) -> list[str]:
    """New texts only. They need not keep their labels, since the teacher gives them their own.

    Two in five bring in words from the backbone's `tokens`, as new texts will.
    """
    draw = random.Random(seed)
    rows = [pieces for text in texts if (pieces := _pieces(text))]
    every = [word for row in rows[:_ROWS] for word in row]
    frame = {word for word, _ in collections.Counter(every).most_common(_FRAME_WORDS)}
    new_words = _whole_words(tokens[:_NEW_WORDS])
    made: dict[str, None] = {}
    words = len(every)
    for _ in range(min(_ROWS - len(rows), _MAX_COPIES * len(rows))):
        if words >= _WORDS:
            break
        row = _passage(draw.choice(rows), draw)
        if new_words and draw.random() < 0.4:
            row = _reworded(row, frame, new_words, draw)
        else:
            row = _changed(row, draw.choice(rows), every, draw)
        made["".join(row).strip()] = None
        words += len(row)
    known = set(texts)
    return [text for text in made if text and text not in known]


def _whole_words(tokens: Sequence[str]) -> list[str]:
    """BPE and Unigram mark the tokens that start a word, and WordPiece marks the others."""
    starts = [token[1:] for token in tokens if token.startswith(("Ġ", "▁"))]
    return [f"{word} " for word in starts or tokens if word.isalpha() and len(word) > 2]


def _reworded(row: list[str], frame: set[str], words: list[str], draw: random.Random) -> list[str]:
    """The commonest words mostly stay, so that the sentence keeps its form."""
    return [
        draw.choice(words) if draw.random() < (0.03 if word in frame else 0.4) else word
        for word in row
    ]


def _changed(row: list[str], other: list[str], every: list[str], draw: random.Random) -> list[str]:
    """With words dropped or replaced, or cut short, or ending as another text does."""
    kind = draw.randrange(4)
    if kind == 0:
        return [word for word in row if draw.random() > _CHANGED]
    if kind == 1:
        return [draw.choice(every) if draw.random() < _CHANGED else word for word in row]
    if kind == 2:
        start = draw.randrange(len(row))
        return row[start : start + draw.randint(2, 12)]
    return row[: draw.randint(1, len(row))] + other[draw.randrange(len(other)) :][:_MAX_WORDS]


def _passage(row: list[str], draw: random.Random) -> list[str]:
    start = draw.randint(0, max(0, len(row) - _MAX_WORDS))
    return row[start : start + _MAX_WORDS]


def _pieces(text: str) -> list[str]:
    """Each word with what follows it."""
    spans = find_words(text := text[:10_000] + " ", len(text))
    starts = [0, *(start for start, _ in spans[1:]), len(text)] if spans else []
    return [text[start:end] for start, end in itertools.pairwise(starts)]
