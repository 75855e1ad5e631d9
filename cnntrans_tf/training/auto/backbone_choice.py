"""`--backbone auto`: a race between backbones, each under the `kernel` head."""

import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cnntrans_tf.backbone.config import BackboneConfig
from cnntrans_tf.catalogue.cost import Workload
from cnntrans_tf.catalogue.solved_heads import KERNEL
from cnntrans_tf.data import Examples
from cnntrans_tf.records import FeatureStore
from cnntrans_tf.records.extraction import features_of, mean_length, spec_for
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.runtime.settings import Runtime
from cnntrans_tf.splits.stratified import turns
from cnntrans_tf.training.auto.race import Candidate, race
from cnntrans_tf.training.auto.short_list import (
    RESERVES,
    open_available,
    open_candidates,
    own_list,
    short_list,
)
from cnntrans_tf.training.closed_form.targets import sample_rows
from cnntrans_tf.training.data import TrainingData
from cnntrans_tf.training.trainer import plan_training

_SIZES = (200, 600, 1800)
_SAMPLE_CLASSES, _ROWS_A_CLASS = 40, 5
# The race may add this share to one pass of its dearest backbone over all rows. With a list that
# the user asked for, that holds only from so many rows on.
_EXTRA_SHARE, _MANY_ROWS = 0.3, 5000
# The reserves join from so many rows on, or if the others cut a guess's log loss by less than this.
_RESERVE_ROWS, _POOR_GAIN = 2000, 0.25


def choose_backbone(
    config: BackboneConfig, runtime: Runtime, data: TrainingData
) -> tuple[FeatureStore, list[dict[str, Any]]]:
    """The winner, and each candidate's last leave-one-out log loss, from the winner's down.

    The config's backbone is `auto`, or `auto:A,B` for a list of your own.
    """
    rows = data.train
    stores = dict(open_candidates(config, runtime, rows, reserves=False))
    if own_list(config):
        return race_backbones(stores, rows, runtime.seed)
    sample = _sample(rows, runtime.seed)
    candidates = [_candidate(name, store, sample) for name, store in stores.items()]
    if _wants_reserves(data, sample, candidates):
        names = [name for name in short_list(rows) if name in RESERVES and name not in stores]
        for name, store in open_available(names, config, runtime):
            stores[name] = store
            candidates.append(_candidate(name, store, sample))
    # A round that less than doubles the rows of the one before seldom changes the winner.
    sizes = [_SIZES[0], *(b for a, b in itertools.pairwise(_SIZES) if len(sample) >= 2 * a)]
    winner, table = _race(candidates, sample, sizes, _allowance(candidates, len(rows)))
    return stores[winner], table


def race_backbones(
    stores: Mapping[str, FeatureStore], examples: Examples, seed: int, affordable: float = 0
) -> tuple[FeatureStore, list[dict[str, Any]]]:
    """With time for `affordable` rows on every backbone, it skips the smaller, noisier rounds."""
    sample = _sample(examples, seed)
    sizes = list(_SIZES)
    while len(sizes) > 1 and min(sizes[1], len(sample)) <= affordable:
        del sizes[0]
    candidates = [_candidate(name, store, sample) for name, store in stores.items()]
    allowance = _allowance(candidates, len(examples)) if len(examples) >= _MANY_ROWS else math.inf
    winner, table = _race(candidates, sample, sizes, allowance)
    return stores[winner], table


def _wants_reserves(data: TrainingData, sample: Examples, others: list[Candidate]) -> bool:
    """Not where class centres count for much: they need similarity, and the race sees none."""
    first = _SIZES[0]
    if data.descriptions is not None or data.unlabelled is not None or len(sample) < first:
        return False
    if len(data.train) >= _RESERVE_ROWS:
        return True
    best = min(each.score(first).mean() for each in others)
    return best > (1 - _POOR_GAIN) * _guess(sample, first).mean()


def _allowance(candidates: list[Candidate], rows: int) -> float:
    return _EXTRA_SHARE * max(each.cost(rows) for each in candidates)


def _race(
    candidates: list[Candidate], sample: Examples, sizes: Sequence[int], allowance: float
) -> tuple[str, list[dict[str, Any]]]:
    sizes = sorted({min(size, len(sample)) for size in sizes})
    winner = race(candidates, sizes, functools.partial(_guess, sample), allowance)
    log.info("Using %s.", winner.name)
    candidates.sort(key=lambda each: (each is not winner, -len(each.losses), each.losses.mean()))
    return winner.name, [
        {"backbone": each.name, "log_loss": float(each.losses.mean()), "rows": len(each.losses)}
        for each in candidates
    ]


def _sample(examples: Examples, seed: int) -> Examples:
    """It starts with a few rows of each class, so that the first round has the rare ones too."""
    order = sample_rows(examples, len(examples), _SAMPLE_CLASSES, seed)
    strata = examples.task.strata(examples.targets(examples.classes()))
    first = np.flatnonzero(turns(strata[order]) < _ROWS_A_CLASS)[: _SIZES[0]]
    return examples.take(np.r_[order[first], np.delete(order, first)][: _SIZES[-1]])


def _candidate(name: str, store: FeatureStore, sample: Examples) -> Candidate:
    backbone = store.backbone
    length = mean_length(sample.take(range(min(len(sample), _SIZES[0]))), backbone)

    @functools.cache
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

    return Candidate(name, score, cost)


def _guess(sample: Examples, size: int) -> np.ndarray:
    part = sample.take(range(size))
    classes, task = part.classes(), part.task
    targets = part.targets(classes)
    shares = task.counts(targets, len(classes)) / size
    return task.log_losses(np.tile(shares, (size, 1)), targets)
