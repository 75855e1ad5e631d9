"""Checking a search, and taking this process's part in it. TensorFlow loads after the checks."""

import dataclasses
import os
from pathlib import Path
from typing import Any

import cnntrans_tf as ct
from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.backbone.config import BackboneConfig, is_auto
from cnntrans_tf.catalogue import user_heads
from cnntrans_tf.errors import InputError
from cnntrans_tf.model.config import TrainingConfig
from cnntrans_tf.model.trained_model import TrainedModel
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.runtime.settings import Runtime
from cnntrans_tf.search import keras_tuner
from cnntrans_tf.search.assignment import Assignment
from cnntrans_tf.search.config import SearchConfig
from cnntrans_tf.search.end_mark import EndMark
from cnntrans_tf.search.folder import open_search, read_state, version_in_use
from cnntrans_tf.search.rows import divide, rows_digest
from cnntrans_tf.search.space import DEFAULT_SPACE, read_space
from cnntrans_tf.storage.hashing import digest
from cnntrans_tf.storage.paths import local_path
from cnntrans_tf.training.data import TrainingData


def search_heads(
    data: TrainingData,
    config: SearchConfig,
    baseline: TrainingConfig,
    backbone_config: BackboneConfig,
    runtime: Runtime,
    backbone_is_named: bool = True,
) -> tuple[dict[str, Any], dict[str, TrainedModel]]:
    """The summary, and the models `baseline` and `finalist` where there are such."""
    cluster, workers = runtime.placement, config.workers or 1
    spreading = runtime.strategy in ("auto", "multi-worker")
    if spreading:  # Heads are too small to gain from mirroring, so each device has its own trial.
        runtime = dataclasses.replace(runtime, strategy="one-device")
    elif cluster.workers > 1 or (workers > 1 and runtime.strategy != "one-device"):
        raise InputError(
            "A search's workers each run their own trials, on one device. Use the strategy auto, "
            "or the name multi-worker for several machines."
        )
    path = Path(f"{os.path.abspath(local_path(config.out))}-search")
    version = version_in_use(path, config.restart)
    config, parts = config.with_defaults(version), divide(data, runtime.seed, version)
    data.report_overlap()
    asked = backbone_config
    if version < 3:
        backbone_config = dataclasses.replace(asked, prompt=asked.prompt or "")
        if len(set(data.train.copy_keys)) < len(set(data.train.keys)):
            log.warning(
                f"The search in {path} was begun with near copies on both sides of its split, "
                "which flatters its scores. Use --restart to keep them together."
            )
    given = None if is_auto(backbone_config.backbone) else Backbone(backbone_config, runtime)
    is_open = not backbone_is_named and read_space(config.space)[0] == DEFAULT_SPACE
    fixed = None if is_open else given
    if given:
        config.space_for(given)  # A mistake in it ends the search before any work.
    (entry, recipe), wanted = baseline.plan(), baseline.decision(data.train, data.classes)
    identity = {
        "data": rows_digest(data, version),
        **_backbone_identity(config, fixed, asked, runtime),
        "tuner": config.tuner,
        "seed": runtime.seed,
        "max_latency": config.latency(),
        "baseline": {
            "head": entry.name,
            **dataclasses.asdict(recipe),
            **dataclasses.asdict(wanted),
        },
    }
    name = digest(identity)
    mark = EndMark(path, digest([name, config.budget, config.max_trials]), config.restart)

    def assign(backbone: Backbone) -> Assignment:
        space = config.space_for(backbone)
        return Assignment(name, path, parts, data.classes, space, backbone, config.latency())

    def assigned() -> Assignment:
        settled = ct.search.backbones.settled_backbone
        return assign(fixed or settled(read_state(path), backbone_config, runtime))

    if not cluster.is_chief:
        runtime.placement.start()
        worker = f"worker-{cluster.index}-{os.getpid()}"
        keras_tuner.worker.work(name, assigned, cluster.addresses[0], worker, mark.has_ended)
        return {"worker": cluster.index, "folder": str(path)}, {}
    with mark.leaving(cluster.workers > 1), open_search(path, identity, config.restart) as folder:
        runtime.placement.start()
        if spreading and not config.workers:
            workers = max(1, ct.runtime.devices.count_gpus())
        settle = ct.search.backbones.settle_backbone
        backbone, clock = (
            (fixed, None) if fixed else settle(folder, parts, config, backbone_config, runtime)
        )
        study = ct.search.study.Study(
            folder, assign(backbone), data, config, baseline, given or backbone, clock
        )
        return study.run(workers, cluster.addresses[0])


def _backbone_identity(
    config: SearchConfig, fixed: Backbone | None, wanted: BackboneConfig, runtime: Runtime
) -> dict[str, Any]:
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
