"""Word weights from deleting words and asking the model again, which works for any head.

Each probe deletes a few words at once, since a model that is sure of itself hardly moves for one.
A ridge regression of the probabilities on which words were kept then shares the effect out. The
last third of the probes favour the words that seem to matter, to settle the order among those.
"""

import itertools
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from itertools import compress

import numpy as np
import scipy

from cnntrans_tf.data import Examples
from cnntrans_tf.tasks.task import Task

_PROBES_A_WORD = 16
_MIN_PROBES = 64
_MAX_PROBES = 320
_FEWEST_PROBES = 12  # However little effort is allowed.
MAX_WORDS = 32_768  # In all of one row's probes together, unless that leaves too few.
# The least and the greatest share of the words that a probe deletes, at first and then.
_DELETED = (0.1, 0.4)
_DELETED_THEN = (0.1, 0.3)
_FOCUS = 1.5  # The log odds that a standard deviation of weight adds to a word's being deleted.
_RIDGE = 0.3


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
    starts = [0, *(end for _, end in spans)]
    ends = [*(start for start, _ in spans), len(text)]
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


def word_weights(
    texts: Sequence[str],
    words: Sequence[Sequence[Span]],
    predict: Callable[[Examples], np.ndarray],
    task: Task,
    effort: int = MAX_WORDS,
) -> np.ndarray:
    """`[words, classes]`: how much each word raises each class's probability.

    `texts` are one row's, and `words` has a list for each. In a long text, neighbouring words are
    deleted together and share their weight, so that the cost is bounded.
    """
    count = sum(map(len, words))
    wanted = np.clip(_PROBES_A_WORD * count, _MIN_PROBES, _MAX_PROBES)
    fewest = max(_FEWEST_PROBES, _MIN_PROBES * effort // MAX_WORDS)
    probes = int(max(fewest, min(wanted, effort // count)))
    groups = np.arange(count) * min(count, probes // 2) // count
    units = groups[-1] + 1
    random = np.random.default_rng(0)

    def ask(deleted: np.ndarray) -> np.ndarray:
        distinct, places = np.unique(deleted, axis=0, return_inverse=True)
        columns = []
        start = 0
        for text, spans in zip(texts, words, strict=True):
            marks = distinct[:, groups[start : start + len(spans)]]
            columns.append([without(text, list(compress(spans, row))) for row in marks])
            start += len(spans)
        rows = Examples(columns[0], columns[1] if columns[1:] else None)
        return predict(rows).astype(float)[places]

    first = _masks(np.zeros(units), probes - probes // 3, _DELETED, random)
    first[0] = False
    answers = ask(first)
    likeliest = answers[:, answers[0].argmax()]
    if task.has_classes:
        # Log odds still tell words apart where the model is too sure for a probability to move.
        likeliest = scipy.special.logit(likeliest.clip(1e-6, 1 - 1e-6))
    rough = _regress(first, likeliest)
    then = _masks(_FOCUS * rough / (rough.std() or 1), probes // 3, _DELETED_THEN, random)
    weights = _regress(np.vstack([first, then]), np.vstack([answers, ask(then)]))
    return weights[groups] / np.bincount(groups)[groups, None]


def _masks(
    odds: np.ndarray, probes: int, shares: tuple[float, float], random: np.random.Generator
) -> np.ndarray:
    """Which units each probe deletes, drawn without replacement by their log `odds`."""
    sizes = np.ceil(len(odds) * random.uniform(*shares, (probes, 1)))
    order = np.argsort(-odds - random.gumbel(size=(probes, len(odds))), axis=1)
    return np.argsort(order, axis=1) < sizes


def _regress(deleted: np.ndarray, answers: np.ndarray) -> np.ndarray:
    kept = deleted.mean(axis=0) - deleted
    return np.linalg.solve(kept.T @ kept + _RIDGE * np.eye(kept.shape[1]), kept.T @ answers)
