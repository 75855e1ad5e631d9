"""Which head is best on this data, and is the difference real?"""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

import cnntrans_tf as ct
from cnntrans_tf import reports
from cnntrans_tf.backbone.config import DEFAULT_BACKBONE, BackboneConfig
from cnntrans_tf.catalogue import DEFAULT_HEAD, STACK_HEADS, find_head, user_heads
from cnntrans_tf.comparison.contenders import HeadContender
from cnntrans_tf.comparison.cross_validation import RunStore, check_folds, cross_validate
from cnntrans_tf.comparison.result import MIN_SEEDS, Comparison, Settings, judge, too_few_seeds
from cnntrans_tf.data import Examples, load_examples
from cnntrans_tf.data.checks import training_classes
from cnntrans_tf.data.examples import Texts
from cnntrans_tf.data.labels import Labels
from cnntrans_tf.data.opening import Source
from cnntrans_tf.data.reading import source_paths
from cnntrans_tf.errors import InputError
from cnntrans_tf.recipe import Options, Recipe
from cnntrans_tf.records import Features, FeatureStore
from cnntrans_tf.records.extraction import extract_examples, spec_for
from cnntrans_tf.records.store import open_store
from cnntrans_tf.runtime.placement import Placement, Strategy
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.runtime.settings import Runtime
from cnntrans_tf.runtime.validation import check_value
from cnntrans_tf.storage.atomic import write_json
from cnntrans_tf.storage.outputs import OutputFile
from cnntrans_tf.storage.paths import PathLike, local_path

RESULT_FILE = "comparison.json"


@dataclasses.dataclass(frozen=True)
class ComparisonConfig:
    """What to compare, and how.

    Args:
        heads: Their names. By default `auto`, the five stack heads and any of your own.
        folds: Stratified folds for each seed.
        seeds: How many seeds, counting up from the first. A verdict needs five.
        recipe: `default` or `paper`. In Python, it may also be a `Recipe`.
        options: Changes to every head's recipe. A key such as `softmax.epochs` changes one head's.
        out: A folder for the runs, `comparison.json` and `report.html`. Runs in it are reused.
        backbones: Sets these against each other, under each head. By default that is `auto` alone.
        overwrite: Replaces those two files in a folder that is not a comparison's.
    """

    heads: Sequence[str] | str | None = None
    folds: int = 5
    seeds: int = 5
    recipe: str | Recipe = "default"
    options: Mapping[str, Any] | None = None
    out: PathLike | None = None
    backbones: Sequence[PathLike] | str | None = None
    overwrite: bool = False


def compare(
    data: Features | Texts | Source,
    labels: Labels = None,
    *,
    heads: Sequence[str] | str | None = None,
    folds: int = 5,
    seeds: int = 5,
    seed: int = 0,
    recipe: str | Recipe = "default",
    options: Mapping[str, Any] | None = None,
    out: PathLike | None = None,
    cache: PathLike | None = None,
    backbone: PathLike = DEFAULT_BACKBONE,
    max_length: int | None = None,
    precision: str = "auto",
    long_texts: str = "truncate",
    layers: int | None = None,
    prompt: str | None = None,
    strategy: Strategy = "auto",
    backbones: Sequence[PathLike] | str | None = None,
    overwrite: bool = False,
    engine: str = "auto",
) -> Comparison:
    """Cross-validates heads on the same folds, and tests their differences.

    The arguments that are not listed here are those of `ComparisonConfig`, `BackboneConfig` and
    `Runtime`.

    Args:
        data: `Features`, a labelled file, or texts. A dictionary of those by name is pooled, and
            there texts go in as `(texts, labels)`.
        labels: One for each text.

    Example:
        ```python
        ct.compare(texts, labels, heads=["kernel", "cnn-trans-enc"], out="result").verdict
        ```
    """
    return compare_heads(
        _data_sets(data, labels),
        ComparisonConfig(heads, folds, seeds, recipe, options, out, backbones, overwrite),
        BackboneConfig(backbone, max_length, long_texts, layers, prompt),
        Runtime(precision, strategy, cache, seed, engine),
    )


def compare_heads(
    sets: Mapping[str, Examples | Features],
    config: ComparisonConfig,
    backbone: BackboneConfig,
    runtime: Runtime,
) -> Comparison:
    # With `auto`, a head goes where its features' backbone is.
    contenders = _contenders(config, None if runtime.strategy == "auto" else runtime.placement)
    check_value("seeds", config.seeds, Annotated[int, Meta(ge=1, description="1 or more")])
    for name, rows in sets.items():
        check_folds(rows.split_groups, _label_names(rows), config.folds, name)
    if len({rows.task.compared for rows in sets.values()}) > 1:
        raise InputError("Data sets of classes and of scores cannot be pooled. Compare them apart.")
    stores = _stores(sets, config, backbone, runtime)
    folder = None if config.out is None else local_path(config.out)
    files = _result_files(folder, sets, config.overwrite) if folder else None
    if config.seeds < MIN_SEEDS:
        log.warning(too_few_seeds(config.seeds))

    runs = RunStore(folder / "runs" if folder else None, runtime.placement)
    seeds = range(runtime.seed, runtime.seed + config.seeds)
    outcomes = {}
    for name, rows in sets.items():
        features, line_up = _line_up(rows, stores, contenders)
        if folder:
            for head, contender in line_up.items():
                contender.adopt_earlier_runs(folder / RESULT_FILE, runs, name, head, features)
        outcomes[name] = cross_validate(features, line_up, config.folds, seeds, runs, name)
    first = next(iter(outcomes.values())).features.origin
    settings = Settings(
        first_seed=runtime.seed,
        backbone=first.store.describe() if first else None,
        backbones={name: store.describe() for name, store in stores.items() if name},
        solved=[
            name for name, c in contenders.items() if c.entry.is_solved and not c.recipe.fine_tune
        ],
        recipes={name: dataclasses.asdict(item.recipe) for name, item in contenders.items()},
    )
    result = judge(outcomes, settings)
    if files and runtime.placement.is_chief:
        summary, page = files
        write_json(summary.path, result.to_dict())
        reports.write_comparison_page(result, page)
    return result


def _result_files(
    folder: Path, sets: Mapping[str, Examples | Features], overwrite: bool
) -> tuple[OutputFile, OutputFile]:
    """A comparison's own folder is written again by each run, on any machine."""
    inputs = source_paths(*sets.values())
    overwrite = overwrite or any(folder.glob(f"runs/{'[0-9a-f]' * 32}.json"))
    summary = OutputFile(folder / RESULT_FILE, inputs, overwrite)
    return summary, OutputFile(folder / "report.html", inputs, overwrite)


def _stores(
    sets: Mapping[str, Examples | Features],
    config: ComparisonConfig,
    backbone: BackboneConfig,
    runtime: Runtime,
) -> dict[str, FeatureStore]:
    """Each backbone under a short name. The only one has an empty name."""
    extracted = [isinstance(rows, Features) for rows in sets.values()]
    if config.backbones is None:
        return {} if all(extracted) else {"": open_store(backbone, runtime)}
    names = _listed(config.backbones)
    if not names or len(set(names)) < len(names):
        raise InputError(f"Name each backbone to compare once, not {names}.")
    if any(extracted):
        raise InputError("Features have their backbone already. To compare others, give the texts.")
    short = [Path(name).name for name in names]
    return {
        label: open_store(dataclasses.replace(backbone, backbone=name), runtime)
        for label, name in zip(
            short if len(set(short)) == len(names) else names, names, strict=True
        )
    }


def _line_up(
    rows: Examples | Features,
    stores: Mapping[str, FeatureStore],
    heads: Mapping[str, HeadContender],
) -> tuple[Features, Mapping[str, HeadContender]]:
    """The features that the folds are drawn on, and every head on every backbone."""
    if isinstance(rows, Features):
        return rows, heads
    found = {label: _extract(rows, store, heads) for label, store in stores.items()}
    if "" in found:
        return found[""], heads
    return next(iter(found.values())), {
        f"{name} on {label}": dataclasses.replace(head, own=features)
        for label, features in found.items()
        for name, head in heads.items()
    }


def _listed(names: Sequence[PathLike] | str) -> list[str]:
    if isinstance(names, str):
        return [name.strip() for name in names.split(",") if name.strip()]
    return list(map(str, names))


def _extract(
    rows: Examples, store: FeatureStore, contenders: Mapping[str, HeadContender]
) -> Features:
    """Plans every head first, so that a bad option fails early and one extraction serves all."""
    spec = spec_for(rows, store.backbone, rows.classes())
    plans = (
        ct.training.make_trainer(c.entry, c.recipe, spec, store.backbone, store.runtime)
        for c in contenders.values()
    )
    return extract_examples(rows, store, names=[name for plan in plans for name in plan.reads])


def _contenders(config: ComparisonConfig, placement: Placement | None) -> dict[str, HeadContender]:
    names = [DEFAULT_HEAD]
    if config.heads is not None:
        names = _listed(config.heads)
    elif config.backbones is None:
        # The papers have no recipe for the default head, and it cannot take a trained head's.
        is_plain = config.recipe == "default" and all("." in key for key in config.options or {})
        names = [*(names if is_plain else ()), *STACK_HEADS, *user_heads()]
    entries = [find_head(name) for name in names]
    if not names or len(set(names)) < len(names):
        raise InputError(f"Name each head to compare once, not {names}.")
    chosen: dict[str, Options] = {name: {} for name in ["", *names]}
    for key, value in (config.options or {}).items():
        head, _, option = key.rpartition(".")
        if head not in chosen:
            raise InputError(f"The option {key!r} is for a head that is not among {names}.")
        chosen[head][option] = value
    return {
        name: HeadContender(
            entry, entry.recipe(config.recipe, chosen[""] | chosen[name]), placement
        )
        for name, entry in zip(names, entries, strict=True)
    }


def _data_sets(data: Features | Texts | Source, labels: Labels) -> dict[str, Examples | Features]:
    def load(rows: Features | Texts | Source, labels: Labels = None) -> Examples | Features:
        return rows if isinstance(rows, Features) else load_examples(rows, labels)

    if not isinstance(data, Mapping):
        rows = load(data, labels)
        return {"the data" if isinstance(rows, Features) else rows.source: rows}
    if not data or labels is not None:
        raise InputError("To pool, give one data set or more, each with labels of its own.")
    return {str(k): load(*v) if isinstance(v, tuple) else load(v) for k, v in data.items()}


def _label_names(rows: Examples | Features) -> np.ndarray:
    """What the folds must each have some of. With several labels in a row, any rows will do."""
    if isinstance(rows, Examples):
        training_classes(rows)
    elif not len(rows) or len(rows.known()) < len(rows):
        raise InputError("A comparison needs rows, each with its labels among the spec's classes.")
    if not rows.task.is_exclusive:
        return np.full(len(rows), "of all rows", object)
    if isinstance(rows, Examples):
        return rows.required_labels
    return np.array(rows.classes, object)[rows.targets]
