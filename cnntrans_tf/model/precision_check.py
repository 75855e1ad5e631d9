"""Whether a head gives the same answers in another precision than it was trained in."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cnntrans_tf.data import Examples
from cnntrans_tf.metrics import Decision
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.training.data import TrainingData

CHECKED_ROWS = 256
MIN_AGREEMENT = 0.95
_QUICK_CHARACTERS = 10_000


def spread(examples: Examples) -> Examples:
    return examples.take(np.unique(np.linspace(0, len(examples) - 1, CHECKED_ROWS).astype(int)))


def sample_for_export(data: TrainingData) -> Examples:
    """Few and short enough that checking them adds little to a training run."""
    names = Examples([text or str(label) for label, text in (data.descriptions or {}).items()])
    unseen = data.first_held_out or data.unlabelled
    rows = spread(unseen) if unseen else spliced(data.train or names)
    size = sum(len(text) for texts in rows.text_columns for text in texts)
    return rows.take(range(0, len(rows), min(16, 1 + size // _QUICK_CHARACTERS)))


def spliced(examples: Examples) -> Examples:
    """Each text's first half and another's second. A head has learned the texts themselves."""
    rows = spread(examples)
    others = [rows.texts[place] for place in np.random.default_rng(0).permutation(len(rows))]
    texts = [a[: len(a) // 2] + b[len(b) // 2 :] for a, b in zip(rows.texts, others, strict=True)]
    return Examples(texts, rows.pairs, source="spliced training texts")


def compare(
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


def report_check(checks: Mapping[str, Any], trained: str, other: str) -> None:
    if (check := checks.get(other)) is None:
        log.warning(
            f"The head was trained in {trained}, and has not been checked in {other}. "
            "Use export --check DATA, or evaluate --precision."
        )
        return
    result = (
        f"The head was trained in {trained}. In {other} it gives the same label to "
        f"{check['agreement']:.1%} of {check['rows']} rows of {check['source']}."
    )
    if check["agreement"] < MIN_AGREEMENT:
        log.warning("%s Score it with evaluate --precision, or train in that precision.", result)
    else:
        log.info(result)
