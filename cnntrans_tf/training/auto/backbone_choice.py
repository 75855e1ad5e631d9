"""`--backbone auto`: a race between backbones, each under the `kernel` head."""

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from cnntrans_tf.backbone.config import BackboneConfig
from cnntrans_tf.catalogue.cost import Workload
from cnntrans_tf.catalogue.solved_heads import KERNEL
from cnntrans_tf.data import Examples
from cnntrans_tf.data.splits import turns
from cnntrans_tf.records import FeatureStore
from cnntrans_tf.records.extraction import features_of, mean_length, spec_for
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.runtime.settings import Runtime
from cnntrans_tf.training.auto.race import Candidate, race
from cnntrans_tf.training.auto.short_list import open_candidates
from cnntrans_tf.training.closed_form.targets import sample_rows
from cnntrans_tf.training.trainer import plan_training

_SIZES = (200, 600, 1800)
_SAMPLE_CLASSES, _ROWS_A_CLASS = 40, 5
# From so many rows on, the losers get only this share of the work that the winner takes.
_MANY_ROWS, _LOSERS_SHARE = 5000, 0.3


def choose_backbone(
    config: BackboneConfig, runtime: Runtime, examples: Examples
) -> tuple[FeatureStore, list[dict[str, Any]]]:
    """The winner, and each candidate's last leave-one-out log loss, from the winner's down.

    The config's backbone is `auto`, or `auto:A,B` for a list of your own.
    """
    return race_backbones(open_candidates(config, runtime, examples), examples, runtime.seed)


def race_backbones(
    stores: Mapping[str, FeatureStore], examples: Examples, seed: int, affordable: float = 0
) -> tuple[FeatureStore, list[dict[str, Any]]]:
    """With time for `affordable` rows on every backbone, it skips the smaller, noisier rounds."""
    sample = _sample(examples, seed)
    sizes = sorted({min(size, len(sample)) for size in _SIZES})
    while len(sizes) > 1 and sizes[1] <= affordable:
        del sizes[0]
    candidates = [_candidate(name, store, sample, len(examples)) for name, store in stores.items()]
    winner = race(candidates, sizes, functools.partial(_guess, sample))
    log.info("Using %s.", winner.name)
    candidates.sort(key=lambda each: (each is not winner, -len(each.losses), each.losses.mean()))
    return stores[winner.name], [
        {"backbone": each.name, "log_loss": float(each.losses.mean()), "rows": len(each.losses)}
        for each in candidates
    ]


def _sample(examples: Examples, seed: int) -> Examples:
    """It starts with a few rows of each class, so that the first round has the rare ones too."""
    order = sample_rows(examples, len(examples), _SAMPLE_CLASSES, seed)
    strata = examples.task.strata(examples.targets(examples.classes()))
    first = np.flatnonzero(turns(strata[order]) < _ROWS_A_CLASS)[: _SIZES[0]]
    return examples.take(np.r_[order[first], np.delete(order, first)][: _SIZES[-1]])


def _candidate(name: str, store: FeatureStore, sample: Examples, rows: int) -> Candidate:
    backbone = store.backbone
    length = mean_length(sample.take(range(min(len(sample), _SIZES[0]))), backbone)

    def score(size: int) -> np.ndarray:
        part = sample.take(range(size))
        spec = spec_for(part, backbone, part.classes())
        trainer = plan_training(KERNEL, KERNEL.default, spec, backbone, backbone.runtime.seed)
        held = trainer.run(features_of(part, store, names=trainer.reads)).held_out
        assert held is not None
        losses = spec.task.log_losses(held.probabilities, held.rows.targets)
        log.info("%s: leave-one-out log loss %.3f on %d rows.", name, losses.mean(), size)
        return losses

    def cost(size: int) -> float:
        work = Workload(backbone.checkpoint.architecture, size, 0, length)
        return size * backbone.shape[0] * work.layer + KERNEL.cost(KERNEL.default, work)

    allowance = _LOSERS_SHARE * cost(rows) if rows >= _MANY_ROWS else math.inf
    return Candidate(name, score, cost, allowance)


def _guess(sample: Examples, size: int) -> np.ndarray:
    part = sample.take(range(size))
    classes, task = part.classes(), part.task
    targets = part.targets(classes)
    shares = task.counts(targets, len(classes)) / size
    return task.log_losses(np.tile(shares, (size, 1)), targets)
