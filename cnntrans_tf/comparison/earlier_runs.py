"""Taking over the runs of a comparison that release 0.1 made, where they are still right."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from cnntrans_tf import migrations
from cnntrans_tf.comparison.contenders import HeadContender
from cnntrans_tf.comparison.cross_validation import Outcome
from cnntrans_tf.comparison.result import tally
from cnntrans_tf.comparison.runs import Run, RunName, RunStore, run_key
from cnntrans_tf.recipe import Recipe
from cnntrans_tf.records.features import Features


def adopt_earlier_runs(
    summary: Path,
    store: RunStore,
    name: str,
    features: Features,
    contenders: Mapping[str, HeadContender],
) -> None:
    """Saves under today's keys the runs of each built-in head that has the same settings.

    The runs do not say which rows they were made on, but other texts draw other folds. So they
    must give the scores in `summary` on today's folds, and other scores on other folds.
    """
    paths = migrations.comparison_runs(summary.with_name("runs"))
    if not (paths and summary.exists()):
        return
    stored = json.loads(summary.read_bytes())
    protocol = stored["protocol"]
    scores = stored["datasets"].get(name, stored)["scores"]
    seeds = range(protocol["first_seed"], protocol["first_seed"] + protocol["seeds"])
    test_rows, other_rows = (
        [
            [test for _, test in features.fold_rows(protocol["folds"], seed + shift)]
            for seed in seeds
        ]
        for shift in (0, 1)
    )

    def read(head: str, seed: int, fold: int, rows: np.ndarray) -> Run | None:
        path = paths.get((name, head, seed, fold))
        return store.read(path.stem, len(rows)) if path else None

    for head, contender in contenders.items():
        if head not in scores or not _is_unchanged(protocol, head, contender, features):
            continue
        runs = [
            list(filter(None, (read(head, seed, *fold) for fold in enumerate(parts))))
            for seed, parts in zip(seeds, test_rows, strict=True)
        ]
        if any(len(own) < protocol["folds"] for own in runs):
            continue
        if not _gives(scores[head], runs, features, test_rows):
            continue
        if _gives(scores[head], runs, features, other_rows):
            continue
        data = features.digest()
        identity = contender.identity(features.spec)
        for seed, parts, own in zip(seeds, test_rows, runs, strict=True):
            for fold, (rows, run) in enumerate(zip(parts, own, strict=True)):
                store.save(
                    run_key(data, rows, identity, seed), run, RunName(name, head, seed, fold)
                )


def _gives(
    scores: list[float], runs: list[list[Run]], features: Features, rows: list[list[np.ndarray]]
) -> bool:
    sizes = [len(run.predictions) for own in runs for run in own]
    if sizes != [len(fold) for folds in rows for fold in folds]:
        return False
    accuracy = tally(Outcome(features, rows, {"": runs}, 0), "").accuracy
    return np.allclose(accuracy, scores, rtol=0, atol=1e-12)


def _is_unchanged(
    protocol: Mapping[str, Any], head: str, contender: HeadContender, features: Features
) -> bool:
    """Whether the head is built in, and has the recipe and the backbone that it had."""
    backbone = (contender.own or features).backbone
    before = protocol.get("backbones", {}).get(head.partition(" on ")[2], protocol["backbone"])
    if contender.entry.module or backbone is None or before is None:
        return False
    now = backbone.describe()
    settings = ("fingerprint", "max_length", "precision", "long_texts", "layers", "prompt")
    if any(before.get(key) != now.get(key) for key in settings):
        return False
    return Recipe(**protocol["recipes"][head.partition(" on ")[0]]) == contender.recipe
