"""Whether a head gives the same answers in another precision than it was trained in."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cnntrans_tf.data import Examples
from cnntrans_tf.metrics import Decision
from cnntrans_tf.progress import log

CHECKED_ROWS = 256
LEAST_AGREEMENT = 0.95


def spread(examples: Examples) -> Examples:
    return examples.take(np.unique(np.linspace(0, len(examples) - 1, CHECKED_ROWS).astype(int)))


def spliced(examples: Examples) -> Examples:
    """Each text's first half and another's second. A head has learned the texts themselves."""
    rows = spread(examples)
    others = [rows.texts[place] for place in np.random.default_rng(0).permutation(len(rows))]
    texts = [a[: len(a) // 2] + b[len(b) // 2 :] for a, b in zip(rows.texts, others, strict=True)]
    return Examples(texts, rows.pairs, source="spliced training texts")


def compare_precisions(
    first: np.ndarray, second: np.ndarray, decision: Decision, source: str
) -> dict[str, Any]:
    """The share of rows with the same labels, and how far a row's probabilities move."""
    same = (decision.choose(first) == decision.choose(second)).reshape(len(first), -1).all(axis=1)
    return {
        "rows": len(first),
        "source": source,
        "agreement": float(same.mean()),
        "mean_change": float(np.abs(first - second).max(axis=1).mean()),
    }


def report_check(check: Mapping[str, Any] | None, trained: str, other: str) -> None:
    start = f"The head was trained in {trained}"
    if check is None:
        log.warning(
            "%s, and has not been checked in %s. Use export --check DATA, or evaluate --precision.",
            *(start, other),
        )
        return
    poor = check["agreement"] < LEAST_AGREEMENT
    (log.warning if poor else log.info)(
        "%s. In %s it gives the same label to %.1f%% of %d rows of %s.%s",
        *(start, other, 100 * check["agreement"], check["rows"], check["source"]),
        " Score it with evaluate --precision, or train in that precision." * poor,
    )
