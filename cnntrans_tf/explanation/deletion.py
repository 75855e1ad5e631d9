"""Word weights from deleting words and asking the model again, which works for any head.

Each probe deletes a few words at once, since a model that is sure of itself hardly moves for one.
A ridge regression of the log odds on which words were kept then shares the effect out.
"""

from collections.abc import Callable, Sequence
from itertools import compress

import numpy as np

from cnntrans_tf.data import Examples
from cnntrans_tf.explanation.words import Span, without

_PROBES_A_WORD, _MIN_PROBES, _MAX_PROBES = 16, 64, 320
_MAX_WORDS = 32_768  # In all of one row's probes together, unless that leaves too few.
_DELETED = (0.1, 0.4)  # The least and the greatest share of the words that a probe deletes.
_RIDGE = 0.3


def word_weights(
    texts: Sequence[str],
    words: Sequence[Sequence[Span]],
    predict: Callable[[Examples], np.ndarray],
) -> np.ndarray:
    """`[words, classes]`: how much each word raises each class's log odds.

    `texts` are one row's, and `words` has a list for each. In a long text, neighbouring words are
    deleted together and share their weight, so that the cost is bounded.
    """
    count = sum(map(len, words))
    probes = max(_MIN_PROBES, min(_PROBES_A_WORD * count, _MAX_PROBES, _MAX_WORDS // count))
    groups = np.arange(count) * min(count, probes // 2) // count
    deleted = _masks(groups[-1] + 1, probes)
    columns, start = [], 0
    for text, spans in zip(texts, words, strict=True):
        marks = deleted[:, groups[start : start + len(spans)]]
        columns.append([without(text, list(compress(spans, row))) for row in marks])
        start += len(spans)
    probabilities = (
        predict(Examples(columns[0], columns[1] if columns[1:] else None))
        .astype(float)
        .clip(1e-6, 1 - 1e-6)
    )
    odds = np.log(probabilities / (1 - probabilities))
    kept = deleted.mean(axis=0) - deleted
    weights = np.linalg.solve(kept.T @ kept + _RIDGE * np.eye(kept.shape[1]), kept.T @ odds)
    return weights[groups] / np.bincount(groups)[groups, None]


def _masks(units: int, probes: int) -> np.ndarray:
    """Which units each probe deletes. The first deletes none, and no two are alike."""
    random = np.random.default_rng(0)
    sizes = np.ceil(units * random.uniform(*_DELETED, (probes - 1, 1)))
    ranks = random.permuted(np.tile(np.arange(units), (probes - 1, 1)), axis=1)
    return np.unique(np.vstack([np.zeros(units, bool), ranks < sizes]), axis=0)
