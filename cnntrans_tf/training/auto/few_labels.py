"""Adding the `centroids` head to `auto`, where rows are few or there are hints."""

import dataclasses

import numpy as np
from scipy.special import softmax

from cnntrans_tf.backbone.declared import is_for_similarity
from cnntrans_tf.catalogue.solved_heads import CENTROIDS
from cnntrans_tf.heads import Blend
from cnntrans_tf.metrics.calibration import Calibration, fit_calibration
from cnntrans_tf.records import Features
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.training.closed_form.hints import Hints
from cnntrans_tf.training.closed_form.targets import lone_rows, telling_rows
from cnntrans_tf.training.result import FitResult, HeldOut
from cnntrans_tf.training.trainer import train_head

FEW_ROWS = 1000
_SHARES = np.linspace(0, 1, 11)
_PRIOR = -0.5 * ((_SHARES - 0.5) / 0.25) ** 2  # The log density of the centroids' share.
_MIN_SHARE = 0.1
_UNCHECKED_SHARE = 0.8  # Where most rows are alone in their class, the kernel has learnt little.


def wants_centroids(train: Features, hints: Hints) -> bool:
    if hints:
        return True
    if train.backbone is None or train.spec.paired or train.task.multi_label:
        return False
    return len(train) < FEW_ROWS and is_for_similarity(train.backbone.checkpoint)


def add_centroids(solved: FitResult, train: Features, hints: Hints, seed: int) -> FitResult:
    """The blend, with the share for the centroids that left-out rows and the prior agree on."""
    centroids = train_head(CENTROIDS, None, train, seed, hints=hints)
    assert solved.held_out is not None
    assert centroids.held_out is not None
    rows, task = solved.held_out.rows, train.task
    logits = [task.logits(each.probabilities) for each in (solved.held_out, centroids.held_out)]
    telling = telling_rows(train, rows)
    told = rows.take(telling)

    def fit(share: float) -> Calibration:
        mixed = (1 - share) * logits[0][telling] + share * logits[1][telling]
        return fit_calibration(task, [mixed], told.targets, False, 1, told.weights)

    share = _UNCHECKED_SHARE
    if telling.mean() >= 0.5:
        share = float(softmax(_PRIOR - [fit(float(each)).loss for each in _SHARES]) @ _SHARES)
    is_rowless = task.counts(train.targets, train.spec.num_classes) == 0
    if share < _MIN_SHARE and not (hints.descriptions and is_rowless.any()):
        if hints:
            log.warning("On left-out rows, class names and unlabelled texts add nothing here.")
        return solved
    shares = np.where(is_rowless, 1, share)  # Only the centroids know of a class with no rows.
    weights = fit(share).weights[0] * np.stack([1 - shares, shares])
    blend = Calibration(task, weights, np.zeros(len(shares)), 0.0)
    head = Blend(train.spec, [solved.head, centroids.head])
    head.get_layer("mix").set_weights([blend.weights, blend.bias])
    members = [*solved.notes["members"], "centroids"]
    notes = {**solved.notes, **centroids.notes, "members": members, "centroid_share": share}
    held_out = HeldOut(rows, blend.probabilities(logits), solved.held_out.method)
    return dataclasses.replace(solved, head=head, held_out=held_out, notes=notes)


def wants_self_training(result: FitResult, train: Features) -> bool:
    """It needs few rows, unlabelled texts that helped the centroids, and rows to check it on."""
    has_every_class = train.task.counts(train.targets, train.spec.num_classes).all()
    is_checkable = lone_rows(train).mean() <= 0.5 and has_every_class
    return bool(result.notes.get("unlabelled") and is_checkable and len(train) < FEW_ROWS)
