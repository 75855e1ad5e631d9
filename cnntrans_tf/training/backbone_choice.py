"""`--backbone auto`: ranking a short list on a sample."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cnntrans_tf.backbone.checkpoint import DEFAULT_BACKBONE, MULTILINGUAL_BACKBONE
from cnntrans_tf.catalogue import find_head
from cnntrans_tf.data import Examples
from cnntrans_tf.data.labels import all_classes, required_labels
from cnntrans_tf.errors import InputError
from cnntrans_tf.metrics.calibration import as_scores, fit_calibration
from cnntrans_tf.progress import log
from cnntrans_tf.records import FeatureStore
from cnntrans_tf.records.extraction import extract_examples, spec_for
from cnntrans_tf.training.planning import plan_training
from cnntrans_tf.training.solving import sample_rows

SHORT_LIST = ("sentence-transformers/all-MiniLM-L6-v2", DEFAULT_BACKBONE, "FacebookAI/roberta-base")
_SAMPLE_ROWS = 600
_SAMPLE_CLASSES = 40
_FOREIGN_SHARE = 0.01  # Of letters outside ASCII.


def choose_backbone(
    request: str, examples: Examples, open_store: Callable[[str], FeatureStore], seed: int
) -> tuple[FeatureStore, list[dict[str, Any]]]:
    """The backbone whose kernel has the least leave-one-out log loss, and the ranking.

    `request` is `auto`, or `auto:A,B` for a list of your own.
    """
    sample = examples.take(sample_rows(examples, _SAMPLE_ROWS, _SAMPLE_CLASSES, seed).tolist())
    names = [name.strip() for name in request.partition(":")[2].split(",") if name.strip()]
    letters = [letter.isascii() for text in sample.texts for letter in text if letter.isalpha()]
    foreign = letters and 1 - np.mean(letters) > _FOREIGN_SHARE
    stores, problems = {}, []
    ranking: list[dict[str, Any]] = []
    for name in names or [*SHORT_LIST, *[MULTILINGUAL_BACKBONE] * bool(foreign)]:
        try:
            stores[name] = open_store(name)
        except InputError as error:
            if names:
                raise
            problems.append(error)
            log.warning("Leaving a backbone out. %s", error)
    if not stores:
        raise problems[0]
    for name, store in stores.items():
        ranking.append(
            {"backbone": name, "log_loss": _log_loss(sample, store, seed), "rows": len(sample)}
        )
        log.info("%s: leave-one-out log loss %.3f on %d rows.", *ranking[-1].values())
    ranking.sort(key=lambda row: row["log_loss"])
    return stores[ranking[0]["backbone"]], ranking


def _log_loss(sample: Examples, store: FeatureStore, seed: int) -> float:
    backbone = store.backbone
    entry, classes = find_head("kernel"), all_classes(required_labels(sample))
    plan = plan_training(entry, entry.default, spec_for(sample, backbone, classes), backbone, seed)
    held = plan.run(extract_examples(sample, store, classes, plan.reads)).held_out
    assert held is not None
    scores = as_scores(held.probabilities, sample.multi_label)
    return fit_calibration([scores], held.rows.targets, bias=False).loss / len(held.rows)
