"""`--backbone auto`: a race between backbones, each under the `kernel` head."""

import functools
import itertools
import math
from collections.abc import Mapping, Sequence

import numpy as np

from cnntrans_tf.backbone.config import BackboneConfig
from cnntrans_tf.backbone.declared import KNOWN
from cnntrans_tf.catalogue.entry import Workload
from cnntrans_tf.catalogue.solved_heads import KERNEL
from cnntrans_tf.data import Examples
from cnntrans_tf.ensemble.short_list import open_available, open_candidates, own_list, short_list
from cnntrans_tf.ensemble.successive_halving import Entrant, is_worse, successive_halving
from cnntrans_tf.records import FeatureStore
from cnntrans_tf.records.extraction import features_of, mean_length, spec_for
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.runtime.settings import Runtime
from cnntrans_tf.splits.stratified import turns
from cnntrans_tf.training.candidate import Guidance
from cnntrans_tf.training.closed_form.trainer import sample_rows
from cnntrans_tf.training.data import TrainingData
from cnntrans_tf.training.record import BackboneScore
from cnntrans_tf.training.trainer import make_trainer

_SIZES = (200, 600, 1800)
_SAMPLE_CLASSES = 40
_ROWS_A_CLASS = 5
# The race may add this share to one pass of its dearest backbone over all rows. With a list that
# the user asked for, that holds only from so many rows on.
_EXTRA_SHARE = 0.3
_MANY_ROWS = 5000
# A reserve of another kind joins from so many rows on, or if the others cut a guess's log loss by
# less than this share.
_RESERVE_ROWS = 2000
_POOR_GAIN = 0.25


def choose_backbone(
    config: BackboneConfig, runtime: Runtime, data: TrainingData
) -> tuple[FeatureStore, list[BackboneScore]]:
    """The winner, and each entrant's last leave-one-out log loss, from the winner's down.

    The config's backbone is `auto`, or `auto:A,B` for a list of your own.
    """
    rows = data.train
    stores = dict(open_candidates(config, runtime, rows, with_reserve=False))
    if own_list(config):
        return race_backbones(stores, rows, runtime.seed)
    sample = _sample(rows, runtime.seed)
    entrants = [_entrant(name, store, sample) for name, store in stores.items()]
    reserve = short_list(rows).reserve
    if reserve not in stores and _may_win(reserve, entrants, data, sample):
        for name, store in open_available([reserve], config, runtime):
            stores[name] = store
            entrants.append(_entrant(name, store, sample))
    # A round that less than doubles the rows of the one before seldom changes the winner.
    sizes = [_SIZES[0], *(b for a, b in itertools.pairwise(_SIZES) if len(sample) >= 2 * a)]
    winner, table = _race(entrants, sample, sizes, _allowance(entrants, len(rows)))
    return stores[winner], table


def race_backbones(
    stores: Mapping[str, FeatureStore], examples: Examples, seed: int, affordable: float = 0
) -> tuple[FeatureStore, list[BackboneScore]]:
    """With time for `affordable` rows on every backbone, it skips the smaller, noisier rounds."""
    sample = _sample(examples, seed)
    sizes = list(_SIZES)
    while len(sizes) > 1 and min(sizes[1], len(sample)) <= affordable:
        del sizes[0]
    entrants = [_entrant(name, store, sample) for name, store in stores.items()]
    allowance = _allowance(entrants, len(examples)) if len(examples) >= _MANY_ROWS else math.inf
    winner, table = _race(entrants, sample, sizes, allowance)
    return stores[winner], table


def _may_win(reserve: str, others: list[Entrant], data: TrainingData, sample: Examples) -> bool:
    """Backbones are of two kinds: sentence encoders, and the rest."""
    first = min(_SIZES[0], len(sample))
    kind = KNOWN[reserve].is_sentence_encoder
    if alike := [each for each in others if KNOWN[each.name].is_sentence_encoder == kind]:
        # One of its own kind shows how it would do.
        return not is_worse(_least_losses(alike, first), _least_losses(others, first))
    # Where class centres count for much, similarity is needed, and the race does not see that.
    if data.descriptions is not None or data.unlabelled is not None or first < _SIZES[0]:
        return False
    if len(data.train) >= _RESERVE_ROWS:
        return True
    return _least_losses(others, first).mean() > (1 - _POOR_GAIN) * _guess(sample, first).mean()


def _least_losses(entrants: list[Entrant], size: int) -> np.ndarray:
    return min((each.score(size) for each in entrants), key=np.mean)


def _allowance(entrants: list[Entrant], rows: int) -> float:
    return _EXTRA_SHARE * max(each.cost(rows) for each in entrants)


def _race(
    entrants: list[Entrant], sample: Examples, sizes: Sequence[int], allowance: float
) -> tuple[str, list[BackboneScore]]:
    sizes = sorted({min(size, len(sample)) for size in sizes})
    winner = successive_halving(entrants, sizes, functools.partial(_guess, sample), allowance)
    log.info("Using %s.", winner.name)
    entrants.sort(key=lambda each: (each is not winner, -len(each.losses), each.losses.mean()))
    return winner.name, [
        BackboneScore(each.name, float(each.losses.mean()), len(each.losses)) for each in entrants
    ]


def _sample(examples: Examples, seed: int) -> Examples:
    """It starts with a few rows of each class, so that the first round has the rare ones too."""
    order = sample_rows(examples, len(examples), _SAMPLE_CLASSES, seed)
    strata = examples.task.strata(examples.targets(examples.classes()))
    first = np.flatnonzero(turns(strata[order]) < _ROWS_A_CLASS)[: _SIZES[0]]
    return examples.take(np.r_[order[first], np.delete(order, first)][: _SIZES[-1]])


def _entrant(name: str, store: FeatureStore, sample: Examples) -> Entrant:
    backbone = store.backbone
    length = mean_length(sample.take(range(min(len(sample), _SIZES[0]))), backbone)

    @functools.cache
    def score(size: int) -> np.ndarray:
        part = sample.take(range(size))
        spec = spec_for(part, backbone, part.classes())
        trainer = make_trainer(KERNEL, KERNEL.default, spec, backbone, store.runtime)
        held = trainer.run(features_of(part, store, names=trainer.reads), Guidance()).predictions
        losses = spec.task.log_losses(held.probabilities, held.rows.targets)
        log.info("%s: leave-one-out log loss %.3f on %d rows.", name, losses.mean(), size)
        return losses

    def cost(size: int) -> float:
        work = Workload(backbone.checkpoint.architecture, size, 0, length)
        return size * backbone.shape[0] * work.layer + KERNEL.cost(KERNEL.default, work)

    return Entrant(name, score, cost)


def _guess(sample: Examples, size: int) -> np.ndarray:
    part = sample.take(range(size))
    classes = part.classes()
    task = part.task
    targets = part.targets(classes)
    shares = task.indicators(targets, len(classes)).mean(axis=0)
    return task.log_losses(np.tile(shares, (size, 1)), targets)
