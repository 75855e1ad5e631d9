"""Checking a search, and taking this process's part in it. TensorFlow loads after the checks."""

import dataclasses
from typing import TYPE_CHECKING

import cnntrans_tf as ct
from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.backbone.config import BackboneConfig, is_auto
from cnntrans_tf.backbone.files import Json
from cnntrans_tf.catalogue.registry import user_heads
from cnntrans_tf.errors import InputError, option
from cnntrans_tf.migrations import SearchRules
from cnntrans_tf.model.config import TrainingConfig
from cnntrans_tf.records.store import FeatureStore
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.runtime.settings import Runtime
from cnntrans_tf.search.config import SearchConfig
from cnntrans_tf.search.folder import SearchFolder, open_search, rules_in_use
from cnntrans_tf.search.rows import SearchRows, rows_digest
from cnntrans_tf.search.space import SPACES, read_space
from cnntrans_tf.search.summary import Summary
from cnntrans_tf.search.workers import Cluster, WorkerContext
from cnntrans_tf.storage.hashing import digest
from cnntrans_tf.training.data import TrainingData

if TYPE_CHECKING:
    from cnntrans_tf.search.final_selection import Selection


def search_heads(
    data: TrainingData,
    config: SearchConfig,
    baseline: TrainingConfig,
    asked: BackboneConfig,
    runtime: Runtime,
    backbone_is_named: bool = True,
) -> "tuple[Summary, Selection] | None":
    """None on a machine that only runs trials."""
    machines = runtime.placement
    spreads_trials = runtime.strategy in ("auto", "multi-worker")
    if spreads_trials:  # Heads are too small to gain from mirroring, so each device has its own.
        runtime = dataclasses.replace(runtime, strategy="one-device")
    else:
        _check_strategy(runtime, config)
    rules = rules_in_use(config.folder, config.restart)
    config = config.under(rules)
    rows = SearchRows.divide(data, runtime.seed, rules)
    _report_copies(data, config, rules)
    wanted = dataclasses.replace(
        asked, prompt=rules.prompt if asked.prompt is None else asked.prompt
    )
    named = None if is_auto(wanted.backbone) else Backbone.open(wanted)
    if named:
        config.space_for(named)  # A mistake in it ends the search before any work.
    is_open = SPACES[read_space(config.space)[0]].chooses_backbone and not backbone_is_named
    fixed = None if is_open else named
    identity = _identity(data, config, baseline, rules, runtime)
    identity |= _backbone_identity(config, fixed, asked, runtime)
    command = digest([identity, config.budget, config.max_trials])
    cluster = Cluster(machines.addresses[0], config.folder, digest(identity), command)

    def context(backbone: Backbone) -> WorkerContext:
        space = config.space_for(backbone)
        return WorkerContext(config.folder, rows, space, backbone, runtime, config.latency())

    def chiefs_context() -> WorkerContext:
        folder = SearchFolder.read(config.folder)
        return context(fixed or ct.search.backbones.settled_backbone(folder, wanted))

    if not machines.is_chief:
        cluster.join(chiefs_context, config.restart)
        return None
    with cluster.led(), open_search(config.folder, identity, config.restart) as folder:
        runtime.placement.start()
        backbone = fixed
        clock = None
        if backbone is None:
            backbone, clock = ct.search.backbones.settle_backbone(
                folder, rows, config, wanted, runtime
            )
        theirs = FeatureStore(named or backbone, runtime)
        study = ct.search.study.Study(
            folder, context(backbone), data, config, baseline, theirs, clock
        )
        gpus = ct.runtime.devices.count_gpus() if spreads_trials else 0
        return study.run(config.workers or gpus or 1, cluster)


def _check_strategy(runtime: Runtime, config: SearchConfig) -> None:
    has_workers = (config.workers or 1) > 1
    if runtime.placement.workers > 1 or (has_workers and runtime.strategy != "one-device"):
        raise InputError(
            "A search's workers each run their own trials, on one device. Use the strategy auto, "
            "or the name multi-worker for several machines."
        )


def _report_copies(data: TrainingData, config: SearchConfig, rules: SearchRules) -> None:
    data.report_overlap()
    if not rules.joins_near_copies and len(set(data.train.copy_keys)) < len(set(data.train.keys)):
        log.warning(
            f"The search in {config.folder} was begun with near copies on both sides of its "
            f"split, which flatters its scores. Use {option('restart')} to keep them together."
        )


def _identity(
    data: TrainingData,
    config: SearchConfig,
    baseline: TrainingConfig,
    rules: SearchRules,
    runtime: Runtime,
) -> Json:
    """What must be the same for a search to resume, apart from its backbone and its space."""
    entry, recipe = baseline.entry_and_recipe()
    decision = baseline.decision(data.train, data.classes)
    return {
        "data": rows_digest(data, rules),
        "tuner": config.tuner,
        "seed": runtime.seed,
        "max_latency": config.latency(),
        "baseline": {
            "head": entry.name,
            **dataclasses.asdict(recipe),
            **dataclasses.asdict(decision),
        },
    }


def _backbone_identity(
    config: SearchConfig, fixed: Backbone | None, wanted: BackboneConfig, runtime: Runtime
) -> Json:
    """With the space, whose dimensions are known only once the backbone is."""
    if fixed is None:
        name, _, fields = read_space(config.space)
        space = {"space": name, "fine_tune": config.fine_tune, "head": user_heads()}
        space |= {".".join(key): value for key, value in fields.items()}
        settings = {"weights": f"chosen, beside {wanted.backbone}", **dataclasses.asdict(wanted)}
        backbone = {**settings, "precision": runtime.precision}
        return {"backbone": backbone, "space": space, "layers": wanted.layers}
    backbone = {
        "weights": fixed.checkpoint.fingerprint,
        "max_length": fixed.max_length,
        "long_texts": fixed.long_texts,
        "precision": runtime.precision,
        **({"prompt": fixed.prompt} if fixed.prompt else {}),
    }
    space = config.space_for(fixed).describe()
    return {"backbone": backbone, "space": space, "layers": fixed.layers}
