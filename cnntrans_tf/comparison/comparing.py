"""Which head is best on this data, and is the difference real?"""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cnntrans_tf.atomic import check_writable, write_json
from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.backbone.checkpoint import DEFAULT_BACKBONE
from cnntrans_tf.catalogue import STACK_HEADS, find_head, head_names
from cnntrans_tf.comparison.contenders import HeadContender
from cnntrans_tf.comparison.cross_validation import check_folds, cross_validate
from cnntrans_tf.comparison.result import FEWEST_SEEDS, Comparison, judge, too_few_seeds
from cnntrans_tf.comparison.runs import RunStore
from cnntrans_tf.data import Examples, load_examples
from cnntrans_tf.data.labels import require_single_labels, required_labels, training_classes
from cnntrans_tf.errors import InputError
from cnntrans_tf.placement import Placement
from cnntrans_tf.progress import log
from cnntrans_tf.recipe import Recipe, check_seed
from cnntrans_tf.records import Features, FeatureStore
from cnntrans_tf.records.extraction import extract_examples, spec_for

RESULT_FILE = "comparison.json"


def compare(
    data: Any,
    labels: Any = None,
    *,
    heads: Sequence[str] | str | None = None,
    folds: int = 5,
    seeds: int = 5,
    seed: int = 0,
    recipe: str | Recipe = "default",
    options: Mapping[str, Any] | None = None,
    out: str | os.PathLike[str] | None = None,
    cache: str | os.PathLike[str] | None = None,
    backbone: str | os.PathLike[str] = DEFAULT_BACKBONE,
    max_length: int | None = None,
    precision: str = "auto",
    long_texts: str = "truncate",
    layers: int | None = None,
    strategy: Any = "auto",
) -> Comparison:
    """Cross-validates heads on the same folds, and tests their differences.

    Args:
        data: `Features`, a labelled file, or texts. A dictionary of those by name is pooled, and
            there texts go in as `(texts, labels)`.
        labels: One for each text.
        heads: As for `TextClassifier`. By default the five stack heads, and any of your own.
        folds: Stratified folds for each seed.
        seeds: How many seeds, counting up from `seed`. A verdict needs five.
        seed: The first seed.
        recipe: `default`, `paper` or a `Recipe`.
        options: Changes to every head's recipe. A key such as `softmax.epochs` changes one head's.
        out: A folder for the runs, `comparison.json` and `report.html`. Runs in it are reused.
        cache: As for `extract`, and so are `backbone`, `max_length`, `precision`, `layers` and
            `long_texts`. `Features` are extracted already, and need none of them.
        strategy: As for `extract`. Each head trains under it.
    """
    placement = Placement(strategy)
    # With `auto`, a head goes where its features' backbone is.
    contenders = _contenders(
        heads, recipe, options or {}, None if strategy == "auto" else placement
    )
    if not isinstance(seeds, int | np.integer) or seeds < 1:
        raise InputError(f"The number of seeds must be 1 or more, not {seeds!r}.")
    check_seed(seed)
    sets = _data_sets(data, labels)
    for name, rows in sets.items():
        check_folds(rows.units, _label_names(rows), folds, name)
    folder = None if out is None else Path(out)
    if folder:
        check_writable(folder / RESULT_FILE)
    if seeds < FEWEST_SEEDS:
        log.warning("%s", too_few_seeds(seeds))

    features = {name: rows for name, rows in sets.items() if isinstance(rows, Features)}
    if len(features) < len(sets):
        store = FeatureStore(
            Backbone(backbone, max_length, precision, long_texts, layers, strategy), cache
        )
        features = {name: _extracted(rows, store, contenders) for name, rows in sets.items()}
    runs, numbers = (
        RunStore(folder / "runs" if folder else None, placement),
        range(seed, seed + seeds),
    )
    outcomes = {
        name: cross_validate(rows, contenders, folds, numbers, runs, name)
        for name, rows in features.items()
    }
    first = next(iter(features.values())).backbone
    settings = {
        "first_seed": seed,
        "backbone": first.describe() if first else None,
        "recipes": {name: dataclasses.asdict(item.recipe) for name, item in contenders.items()},
    }
    result = judge(outcomes, settings)
    if folder and placement.is_chief:
        from cnntrans_tf.reports import write_comparison_page

        write_json(folder / RESULT_FILE, result.to_dict())
        write_comparison_page(result.to_dict(), folder / "report.html")
    return result


def _extracted(
    rows: Examples | Features, store: FeatureStore, contenders: Mapping[str, HeadContender]
) -> Features:
    """Plans every head first, so that a bad option fails early and one extraction serves all."""
    if isinstance(rows, Features):
        return rows
    from cnntrans_tf.training import plan_training

    spec = spec_for(rows, store.backbone, training_classes(rows))
    plans = (plan_training(c.entry, c.recipe, spec, store.backbone) for c in contenders.values())
    return extract_examples(rows, store, names=[name for plan in plans for name in plan.reads])


def _contenders(
    heads: Sequence[str] | str | None,
    recipe: str | Recipe,
    options: Mapping[str, Any],
    placement: Placement | None,
) -> dict[str, HeadContender]:
    if isinstance(heads, str):
        heads = [name.strip() for name in heads.split(",") if name.strip()]
    own = [name for name in head_names() if find_head(name).module]
    names = [*STACK_HEADS, *own] if heads is None else list(heads)
    entries = [find_head(name) for name in names]
    if not names or len(set(names)) < len(names):
        raise InputError(f"Name each head to compare once, not {names}.")
    chosen: dict[str, dict[str, Any]] = {name: {} for name in ["", *names]}
    for key, value in options.items():
        head, _, option = key.rpartition(".")
        if head not in chosen:
            raise InputError(f"The option {key!r} is for a head that is not among {names}.")
        chosen[head][option] = value
    return {
        name: HeadContender(entry, entry.recipe(recipe, {**chosen[""], **chosen[name]}), placement)
        for name, entry in zip(names, entries, strict=True)
    }


def _data_sets(data: Any, labels: Any) -> dict[str, Examples | Features]:
    def load(rows: Any, labels: Any = None) -> Examples | Features:
        return rows if isinstance(rows, Features) else load_examples(rows, labels)

    if not isinstance(data, Mapping):
        rows = load(data, labels)
        return {"the data" if isinstance(rows, Features) else rows.source: rows}
    if not data or labels is not None:
        raise InputError("To pool, give one data set or more, each with labels of its own.")
    return {str(k): load(*v) if isinstance(v, tuple) else load(v) for k, v in data.items()}


def _label_names(rows: Examples | Features) -> np.ndarray:
    if isinstance(rows, Examples):
        require_single_labels(rows, "A comparison")
        training_classes(rows)
        return required_labels(rows)
    if rows.spec.multi_label or rows.targets.min(initial=0) < 0 or not len(rows):
        raise InputError("A comparison needs rows, each with one label among the spec's classes.")
    return np.array(rows.classes, object)[rows.targets]
