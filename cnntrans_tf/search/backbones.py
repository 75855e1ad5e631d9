"""A search's first bracket: the race between backbones, whose resource is rows."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.backbone.config import BackboneConfig, is_auto
from cnntrans_tf.catalogue.cost import Workload
from cnntrans_tf.catalogue.solved_heads import KERNEL
from cnntrans_tf.data import Examples
from cnntrans_tf.data.joining import join_examples
from cnntrans_tf.errors import InputError
from cnntrans_tf.records import FeatureStore
from cnntrans_tf.records.extraction import mean_length, spec_for
from cnntrans_tf.records.store import open_store
from cnntrans_tf.runtime.budget import Clock, format_duration
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.runtime.settings import Runtime
from cnntrans_tf.search.config import SearchConfig
from cnntrans_tf.search.folder import SearchFolder
from cnntrans_tf.search.rows import extract_parts
from cnntrans_tf.serving.latency import Stopwatch
from cnntrans_tf.training import cost, plan_training
from cnntrans_tf.training.auto.backbone_choice import race_backbones
from cnntrans_tf.training.auto.short_list import open_candidates

_SHARE = 0.25  # Of the budget, for one pass of a candidate over all rows.
_FIRST_ROUND_SHARE = 0.15  # For all of them together, if that buys more rows than the fewest.


def settle_backbone(
    folder: SearchFolder,
    parts: dict[str, Examples],
    config: SearchConfig,
    wanted: BackboneConfig,
    runtime: Runtime,
) -> tuple[Backbone, Clock]:
    """The winner, and the search's clock, which starts after the downloads.

    Unless `wanted` is `auto`, it is the baseline's. That one races too, and is extracted for free.
    """
    budget = config.seconds()
    if "backbones" in folder.state:
        return settled_backbone(folder.state, wanted, runtime), Clock(budget, folder.state["spent"])
    rows, stores = join_examples(parts["train"], parts["validation"]), {}
    if is_auto(wanted.backbone):
        others = dict(open_candidates(wanted, runtime, rows))
    else:
        stores[str(wanted.backbone)] = own = open_store(wanted, runtime)
        others = dict(open_candidates(dataclasses.replace(wanted, backbone="auto"), runtime, rows))
        spec = spec_for(rows, own.backbone, rows.classes())
        reads = plan_training(KERNEL, KERNEL.default, spec, own.backbone).reads
        extract_parts(parts, own.backbone, spec.classes, reads)
    clock, count = Clock(budget, folder.state["spent"]), sum(map(len, parts.values()))
    row_seconds = {name: _seconds_a_row(store, rows) for name, store in (others | stores).items()}
    for name in sorted(others.keys() - stores.keys(), key=row_seconds.__getitem__):
        seconds = count * row_seconds[name]
        if stores and seconds > _SHARE * budget:
            needed = format_duration(seconds / _SHARE)
            log.warning("Leaving %s out. A budget of %s would include it.", name, needed)
        else:
            stores[name] = others[name]
    stores = _usable(stores, config, rows)
    affordable = _FIRST_ROUND_SHARE * budget / sum(row_seconds[name] for name in stores)
    winner, table = race_backbones(stores, rows, runtime.seed, affordable)
    checkpoint = winner.backbone.checkpoint
    chosen = {"address": checkpoint.address, "weights": checkpoint.fingerprint}
    folder.update(backbones=table, backbone=chosen, spent=clock.spent)
    return winner.backbone, clock


def settled_backbone(
    state: Mapping[str, Any], wanted: BackboneConfig, runtime: Runtime
) -> Backbone:
    """The winner that a search's folder names."""
    chosen = state["backbone"]
    backbone = Backbone(dataclasses.replace(wanted, backbone=chosen["address"]), runtime)
    if backbone.checkpoint.fingerprint != chosen["weights"]:
        raise InputError(
            f"Cannot resume the search: the files of {chosen['address']} have changed. Use "
            "--restart to discard it."
        )
    return backbone


def _seconds_a_row(store: FeatureStore, rows: Examples) -> float:
    sizes = store.backbone.checkpoint.architecture
    work = Workload(sizes, 1, 0, mean_length(rows, store.backbone))
    return sizes.num_layers * work.layer / cost.multiplications_per_second()


def _usable(
    stores: dict[str, FeatureStore], config: SearchConfig, rows: Examples
) -> dict[str, FeatureStore]:
    """Those that the space fits, and that are quick enough. If none is, the quickest."""
    fitting, problems = {}, []
    for name, store in stores.items():
        try:
            config.space_for(store.backbone)
            fitting[name] = store
        except InputError as error:
            problems.append(error)
            log.warning("Leaving %s out. %s", name, error)
    if not fitting:
        raise problems[0]
    if (most := config.latency()) is None:
        return fitting
    times = {name: Stopwatch(s.backbone, rows).of_features(["cls"]) for name, s in fitting.items()}
    for name in [
        name for name, seconds in times.items() if seconds > max(most, min(times.values()))
    ]:
        log.warning("Leaving %s out: it takes %.1f ms for one text.", name, 1000 * times[name])
        del fitting[name]
    return fitting
