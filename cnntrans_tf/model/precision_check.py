"""Whether a head gives the same answers in another precision than it was trained in."""

from collections.abc import Mapping

import numpy as np

from cnntrans_tf.data import Examples
from cnntrans_tf.errors import is_in_the_shell, option
from cnntrans_tf.model.manifest import PrecisionCheck
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.tasks.decision import Decision
from cnntrans_tf.tasks.task import Task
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
    return Examples(texts, rows.pairs, source="spliced training texts", extra=rows.extra)


def compare(
    task: Task, decision: Decision, first: np.ndarray, second: np.ndarray, source: str = ""
) -> PrecisionCheck:
    """Two sets of probabilities for the same rows."""
    labels = task.choose(decision, first), task.choose(decision, second)
    same = task.are_same(*labels, first.shape[1])
    return {
        "rows": len(first),
        "source": source,
        "agreement": float(same.mean()),
        "mean_change": float(np.abs(first - second).max(axis=1).mean()),
    }


def report_check(checks: Mapping[str, PrecisionCheck], trained: str, other: str) -> None:
    if (check := checks.get(other)) is None:
        advice = "export --check DATA" if is_in_the_shell() else "check_precision(texts)"
        log.warning(f"The head was trained in {trained}, and not checked in {other}. Use {advice}.")
        return
    result = (
        f"The head was trained in {trained}. In {other} it gives the same label to "
        f"{check['agreement']:.1%} of {check['rows']} rows of {check['source']}."
    )
    if check["agreement"] < MIN_AGREEMENT:
        log.warning(f"{result} Score it with {option('precision', other)}, or train in that.")
    else:
        log.info(result)
