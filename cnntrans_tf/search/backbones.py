"""A search's first bracket: the race between backbones, whose resource is rows."""

import dataclasses

from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.backbone.config import BackboneConfig, is_auto
from cnntrans_tf.catalogue.entry import Workload
from cnntrans_tf.catalogue.solved_heads import KERNEL
from cnntrans_tf.data.examples import Examples
from cnntrans_tf.data.joining import join_examples
from cnntrans_tf.ensemble.backbone_choice import race_backbones
from cnntrans_tf.ensemble.short_list import open_candidates
from cnntrans_tf.errors import InputError, option
from cnntrans_tf.model.config import TrainingConfig
from cnntrans_tf.model.latency import Stopwatch
from cnntrans_tf.records.extraction import mean_length
from cnntrans_tf.records.store import FeatureStore, open_store
from cnntrans_tf.runtime import devices
from cnntrans_tf.runtime.budget import Clock, format_duration
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.runtime.settings import Runtime
from cnntrans_tf.search.config import SearchConfig
from cnntrans_tf.search.folder import ChosenBackbone, SearchFolder
from cnntrans_tf.search.rows import SearchRows

_SHARE = 0.25  # Of the budget, for one pass of a candidate over all rows.
_FIRST_ROUND_SHARE = 0.15  # For all of them together, if that buys more rows than the fewest.


def settle_backbone(
    folder: SearchFolder,
    rows: SearchRows,
    config: SearchConfig,
    wanted: BackboneConfig,
    runtime: Runtime,
) -> tuple[Backbone, Clock]:
    """The winner, and the search's clock, which starts after the downloads.

    Unless `wanted` is `auto`, it is the baseline's. That one races too, and is extracted for free.
    """
    budget = config.seconds()
    if folder.state.backbone:
        return settled_backbone(folder, wanted), Clock(budget, folder.state.spent)
    sample = join_examples(rows.train, rows.parts["validation"])
    stores = {}
    listed = wanted
    if not is_auto(wanted.backbone):
        own = stores[str(wanted.backbone)] = open_store(wanted, runtime)
        rows.extract(own, rows.reads(TrainingConfig(KERNEL.name), own))
        listed = dataclasses.replace(wanted, backbone="auto")
    others = dict(open_candidates(listed, runtime, sample))

    clock = Clock(budget, folder.state.spent)
    count = sum(map(len, rows.parts.values()))
    row_seconds = {name: _seconds_a_row(store, sample) for name, store in (others | stores).items()}
    for name in sorted(others.keys() - stores.keys(), key=row_seconds.__getitem__):
        seconds = count * row_seconds[name]
        if stores and seconds > _SHARE * budget:
            needed = format_duration(seconds / _SHARE)
            log.warning("Leaving %s out. A budget of %s would include it.", name, needed)
        else:
            stores[name] = others[name]
    stores = _quick_enough(_fitting_the_space(stores, config), config.latency(), sample)
    affordable = _FIRST_ROUND_SHARE * budget / sum(row_seconds[name] for name in stores)
    winner, scores = race_backbones(stores, sample, runtime.seed, affordable)
    checkpoint = winner.backbone.checkpoint
    chosen = ChosenBackbone(checkpoint.address, checkpoint.fingerprint)
    folder.update(backbones=scores, backbone=chosen, spent=clock.spent)
    return winner.backbone, clock


def settled_backbone(folder: SearchFolder, wanted: BackboneConfig) -> Backbone:
    """The winner that a search's folder names."""
    chosen = folder.state.backbone
    assert chosen is not None
    backbone = Backbone.open(dataclasses.replace(wanted, backbone=chosen.address))
    if backbone.checkpoint.fingerprint != chosen.weights:
        raise InputError(
            f"Cannot resume the search: the files of {chosen.address} have changed. Use "
            f"{option('restart')} to discard it."
        )
    return backbone


def _seconds_a_row(store: FeatureStore, rows: Examples) -> float:
    sizes = store.backbone.checkpoint.architecture
    work = Workload(sizes, 1, 0, mean_length(rows, store.backbone))
    return sizes.num_layers * work.layer / devices.multiplications_per_second()


def _fitting_the_space(
    stores: dict[str, FeatureStore], config: SearchConfig
) -> dict[str, FeatureStore]:
    fitting = {}
    problems = []
    for name, store in stores.items():
        try:
            config.space_for(store.backbone)
            fitting[name] = store
        except InputError as error:
            problems.append(error)
            log.warning("Leaving %s out. %s", name, error)
    if not fitting:
        raise problems[0]
    return fitting


def _quick_enough(
    stores: dict[str, FeatureStore], most: float | None, rows: Examples
) -> dict[str, FeatureStore]:
    """If none is, the quickest."""
    if most is None:
        return stores
    times = {name: Stopwatch.on(store, rows).of_features(["cls"]) for name, store in stores.items()}
    slow = [name for name, seconds in times.items() if seconds > max(most, min(times.values()))]
    for name in slow:
        log.warning("Leaving %s out: it takes %.1f ms for one text.", name, 1000 * times[name])
    return {name: store for name, store in stores.items() if name not in slow}
