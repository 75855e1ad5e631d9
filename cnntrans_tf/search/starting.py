"""Checking a search, and taking this process's part in it. TensorFlow loads after the checks."""

import dataclasses
import os
from pathlib import Path
from typing import Any

import cnntrans_tf as ct
from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.backbone.config import BackboneConfig
from cnntrans_tf.data.training_data import TrainingData
from cnntrans_tf.errors import InputError
from cnntrans_tf.model.config import TrainingConfig
from cnntrans_tf.model.trained_model import TrainedModel
from cnntrans_tf.runtime.settings import Runtime
from cnntrans_tf.search import keras_tuner
from cnntrans_tf.search.assignment import Assignment
from cnntrans_tf.search.config import SearchConfig
from cnntrans_tf.search.folder import open_search
from cnntrans_tf.search.rows import divide, rows_digest
from cnntrans_tf.search.space import Space
from cnntrans_tf.storage.hashing import digest


def search_heads(
    data: TrainingData,
    config: SearchConfig,
    baseline: TrainingConfig,
    backbone_config: BackboneConfig,
    runtime: Runtime,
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
    parts, wanted = divide(data, runtime.seed), baseline.decision(data.train, data.classes)
    backbone, (entry, recipe) = Backbone(backbone_config, runtime), baseline.plan()
    fine_tune = (config.fine_tune or 0) if backbone.windows > 1 else config.fine_tune
    space = Space(config.space, backbone.shape, fine_tune)
    identity = {
        "data": rows_digest(data),
        "backbone": {
            "weights": backbone.checkpoint.fingerprint,
            "max_length": backbone.max_length,
            "long_texts": backbone.long_texts,
            "precision": runtime.precision,
            **({"prompt": backbone.prompt} if backbone.prompt else {}),
        },
        "space": space.describe(),
        "tuner": config.tuner,
        "seed": runtime.seed,
        "layers": backbone.layers,
        "max_latency": config.latency(),
        "baseline": {
            "head": entry.name,
            **dataclasses.asdict(recipe),
            **dataclasses.asdict(wanted),
        },
    }
    path = Path(f"{os.path.abspath(config.out)}-search")
    assignment = Assignment(
        digest(identity), path, parts, data.classes, space, backbone, config.latency()
    )
    if not cluster.is_chief:
        runtime.placement.start()
        keras_tuner.worker.work(
            assignment, cluster.addresses[0], f"worker-{cluster.index}-{os.getpid()}"
        )
        return {"worker": cluster.index, "folder": str(path)}, {}
    with open_search(path, identity, config.restart) as folder:
        runtime.placement.start()
        if spreading and not config.workers:
            workers = max(1, ct.runtime.devices.count_gpus())
        study = ct.search.study.Study(folder, assignment, data, config, baseline)
        return study.run(workers, cluster.addresses[0])
