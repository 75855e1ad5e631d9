"""`--backbone auto`: ranking a short list on a sample."""

import dataclasses
from typing import Any

import numpy as np

from cnntrans_tf.backbone.config import DEFAULT_BACKBONE, MULTILINGUAL_BACKBONE, BackboneConfig
from cnntrans_tf.catalogue.solved_heads import KERNEL
from cnntrans_tf.data import Examples
from cnntrans_tf.errors import InputError
from cnntrans_tf.metrics.calibration import fit_calibration
from cnntrans_tf.records import FeatureStore
from cnntrans_tf.records.extraction import extract_examples, spec_for
from cnntrans_tf.records.store import open_store
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.runtime.settings import Runtime
from cnntrans_tf.training.closed_form.targets import sample_rows
from cnntrans_tf.training.trainer import plan_training

SHORT_LIST = ("sentence-transformers/all-MiniLM-L6-v2", DEFAULT_BACKBONE, "FacebookAI/roberta-base")
_SAMPLE_ROWS = 600
_SAMPLE_CLASSES = 40
_FOREIGN_SHARE = 0.01  # Of letters outside ASCII.


def choose_backbone(
    config: BackboneConfig, runtime: Runtime, examples: Examples
) -> tuple[FeatureStore, list[dict[str, Any]]]:
    """The backbone whose kernel has the least leave-one-out log loss, and the ranking.

    The config's backbone is `auto`, or `auto:A,B` for a list of your own.
    """
    sample = examples.take(sample_rows(examples, _SAMPLE_ROWS, _SAMPLE_CLASSES, runtime.seed))
    listed = str(config.backbone).partition(":")[2].split(",")
    names = [name.strip() for name in listed if name.strip()]
    stores, problems = {}, []
    for name in names or _short_list(sample):
        try:
            stores[name] = open_store(dataclasses.replace(config, backbone=name), runtime)
        except InputError as error:
            if names:
                raise
            problems.append(error)
            log.warning("Leaving a backbone out. %s", error)
    if not stores:
        raise problems[0]
    losses = {name: _log_loss(name, sample, store) for name, store in stores.items()}
    order = sorted(losses, key=losses.__getitem__)
    ranking = [{"backbone": name, "log_loss": losses[name], "rows": len(sample)} for name in order]
    return stores[order[0]], ranking


def _short_list(sample: Examples) -> list[str]:
    letters = [letter.isascii() for text in sample.texts for letter in text if letter.isalpha()]
    foreign = letters and 1 - np.mean(letters) > _FOREIGN_SHARE
    return [*SHORT_LIST, MULTILINGUAL_BACKBONE] if foreign else list(SHORT_LIST)


def _log_loss(name: str, sample: Examples, store: FeatureStore) -> float:
    backbone, classes, task = store.backbone, sample.classes(), sample.task
    spec = spec_for(sample, backbone, classes)
    trainer = plan_training(KERNEL, KERNEL.default, spec, backbone, backbone.runtime.seed)
    held = trainer.run(extract_examples(sample, store, classes, trainer.reads)).held_out
    assert held is not None
    fit = fit_calibration(task, [task.logits(held.probabilities)], held.rows.targets, bias=False)
    loss = fit.loss / len(held.rows)
    log.info("%s: leave-one-out log loss %.3f on %d rows.", name, loss, len(sample))
    return loss
