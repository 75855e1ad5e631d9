"""Solving the `centroids` head."""

import dataclasses
from typing import Any

import numpy as np

from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.heads import Centroids
from cnntrans_tf.metrics.calibration import Calibration, fit_calibration, neutral_weight
from cnntrans_tf.records import Features, FeatureSpec
from cnntrans_tf.runtime.budget import Clock
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.training.closed_form.centres import Centres, find_centres
from cnntrans_tf.training.closed_form.hints import (
    Hints,
    name_vectors,
    sentence_pooling,
    sentence_vectors,
)
from cnntrans_tf.training.closed_form.targets import Targets, lone_rows, scored_rows
from cnntrans_tf.training.closed_form.trainer import ClosedFormTrainer, solved
from cnntrans_tf.training.result import FitResult, HeldOut

_FOLDS = 10
_FOLD_TEXTS = 4000  # The unlabelled texts that each fold sees, at most.
_HARM = 1.5  # A hint is dropped if the summed left-out log loss is this much lower without it.
_SUMMED_ROWS = 8192


class CentroidTrainer(ClosedFormTrainer):
    """Only labelled rows are ever scored, each by centres that were found without it."""

    def run(self, train: Features, validation: Features | None = None, **kwargs: Any) -> FitResult:
        clock, hints = Clock(), kwargs.get("hints") or Hints()
        rows, names, unlabelled = _Rows(train, self.seed), None, None
        if self.backbone and not train.spec.paired:
            names = name_vectors(
                hints.descriptions or dict.fromkeys(train.classes, ""), self.backbone
            )
        if names is not None and hints.descriptions is None and not rows.beat_chance(names):
            names = None
        best = rows.left_out(names, None)
        # A class with no rows has nothing but its name.
        if (
            names is not None
            and rows.counts.all()
            and (without := rows.left_out(None, None)).beats(best)
        ):
            say = log.warning if hints.descriptions else log.info
            say("On left-out rows the class names hurt, so they are not used.")
            names, best = None, without
        if hints.unlabelled is not None:
            unlabelled = sentence_vectors(hints.unlabelled)
            if best.beats(tried := rows.left_out(names, unlabelled[:_FOLD_TEXTS])):
                log.warning("On left-out rows the unlabelled texts hurt, so they are not used.")
                unlabelled = None
            else:
                best = tried
        centres = find_centres(rows.sums, rows.counts, names, unlabelled)
        weights, bias = best.calibration.weights[0], best.calibration.bias
        head = centroid_head(self.spec, self.backbone, centres, weights, bias)
        probabilities = best.calibration.probabilities([best.scores])
        held_out = HeldOut(rows.scored, probabilities, "cross-validation")
        used = {
            "names": names is not None,
            "unlabelled": 0 if unlabelled is None else len(unlabelled),
        }
        return solved(head, held_out, len(train), clock, **used)


def centroid_head(
    spec: FeatureSpec,
    backbone: Backbone | None,
    centres: Centres,
    weights: np.ndarray | float,
    bias: np.ndarray | float = 0,
) -> Centroids:
    head = Centroids(spec, sentence_pooling(backbone))
    values = [centres.directions * weights, centres.offsets * weights + bias]
    head.get_layer("scores").set_weights(values)
    return head


@dataclasses.dataclass(frozen=True)
class _LeftOut:
    scores: np.ndarray
    calibration: Calibration

    def beats(self, other: "_LeftOut") -> bool:
        return self.calibration.loss < other.calibration.loss - _HARM


class _Rows:
    """The labelled rows, as each class's sum, and the vectors of those that are `scored`."""

    def __init__(self, train: Features, seed: int) -> None:
        targets, places = Targets(train), scored_rows(train, seed)
        members = (targets.matrix * targets.weights[:, None]).tocsr()
        parts = (slice(n, n + _SUMMED_ROWS) for n in range(0, len(train), _SUMMED_ROWS))
        self.sums = np.sum([members[p].T @ sentence_vectors(train.take(p)) for p in parts], axis=0)
        self.counts = members.sum(axis=0)
        self.scored, self._members = train.take(places), members[places]
        self._vectors = sentence_vectors(self.scored)
        self._telling = ~lone_rows(train)[places]
        self._folds = [held for _, held in self.scored.fold_rows(_FOLDS, seed) if len(held)]

    def beat_chance(self, names: np.ndarray) -> bool:
        """Whether names alone are right clearly more often than a guess would be."""
        truth = self._members.toarray() > 0
        hits = truth[np.arange(len(truth)), (self._vectors @ names.T).argmax(axis=1)].sum()
        return bool(hits > (chance := truth.mean(axis=1).sum()) + np.sqrt(chance) / 2)

    def left_out(self, names: np.ndarray | None, unlabelled: np.ndarray | None) -> _LeftOut:
        scores = np.empty(self._members.shape, np.float32)
        for held in self._folds:
            own, vectors = self._members[held], self._vectors[held]
            counts = self.counts - own.sum(axis=0)
            # Rounding would leave a direction behind in a class that has no row left.
            sums = (self.sums - own.T @ vectors) * (counts > 1e-6)[:, None]
            scores[held] = find_centres(sums, counts, names, unlabelled).scores(vectors)
        told = self.scored.take(self._telling)
        settings = told.task.multi_label, neutral_weight(scores), told.weights
        fit = fit_calibration(told.task, [scores[self._telling]], told.targets, *settings)
        return _LeftOut(scores, fit)
