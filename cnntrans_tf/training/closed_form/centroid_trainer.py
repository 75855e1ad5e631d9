"""Solving the `centroids` head, on which class names and texts are unit vectors alike."""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import softmax
from sklearn.preprocessing import normalize

from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.backbone.declared import declared_by
from cnntrans_tf.catalogue.solved_heads import CENTROIDS
from cnntrans_tf.data import Examples
from cnntrans_tf.data.labels import Label
from cnntrans_tf.errors import InputError, option
from cnntrans_tf.heads import Centroids
from cnntrans_tf.metrics.calibration import Calibration, fit_scale_and_bias, fit_temperature
from cnntrans_tf.records import Features, FeatureSpec
from cnntrans_tf.records.store import FeatureStore
from cnntrans_tf.runtime.budget import Clock
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.training.candidate import Candidate, Guidance, HeldOut
from cnntrans_tf.training.class_names import class_phrases
from cnntrans_tf.training.closed_form.trainer import ClosedFormTrainer, Targets, scored_rows
from cnntrans_tf.training.record import Findings

_FOLDS = 10
_FOLD_TEXTS = 4000  # The unlabelled texts that each fold sees, at most.
_HARM = 1.5  # Names or texts are dropped if the summed log loss is this much lower without them.
_SUMMED_ROWS = 8192
# How many labelled rows a class's name is worth, and all its unlabelled texts together.
_NAME_ROWS = 2
_UNLABELLED_ROWS = 6
_ROUNDS = 5
# Of a text's soft assignment to classes, per standard deviation of the cosines.
_INVERSE_TEMPERATURE = 4

# A bare name is unlike any text. Its mean over a few sentences is a little nearer.
_TEMPLATES = ("{}", "Topic: {}", "This text is about {}.", "an example of {}")


class CentroidTrainer(ClosedFormTrainer):
    """Only labelled rows are ever scored, each by centres that were found without it."""

    def check_recipe(self) -> None:
        super().check_recipe()
        if not self.spec.task.has_classes:
            raise InputError(f"Centroids need classes. For scores, use {option('head', 'auto')}.")

    def run(self, train: Features, guidance: Guidance) -> Candidate:
        clock = Clock()
        self.check_recipe()
        rows = _Rows(train, self.runtime.seed)
        names, best = self._useful_names(train, rows, guidance.descriptions)
        unlabelled = None
        if guidance.unlabelled is not None:
            unlabelled = sentence_vectors(guidance.unlabelled)
            tried = rows.left_out(names, unlabelled[:_FOLD_TEXTS])
            if best.beats(tried):
                log.warning("On left-out rows the unlabelled texts hurt, so they are not used.")
                unlabelled = None
            else:
                best = tried
        centres = find_centres(rows.sums, rows.counts, names, unlabelled)
        head = _centroid_head(self.spec, self.backbone, centres, best.calibration)
        probabilities = best.calibration.probabilities(best.scores)
        fitted = self.candidate(
            head,
            train,
            HeldOut(rows.scored, probabilities, "cross-validation"),
            clock,
            names=names is not None,
            unlabelled=0 if unlabelled is None else len(unlabelled),
        )
        return dataclasses.replace(fitted, known_classes=None) if guidance.descriptions else fitted

    def _useful_names(
        self, train: Features, rows: "_Rows", descriptions: Mapping[Label, str] | None
    ) -> tuple[np.ndarray | None, "_LeftOut"]:
        """The names' vectors, unless they do harm. Labels that are words are their own names."""
        names = None
        if train.origin and not train.spec.paired:
            described = descriptions or dict.fromkeys(train.classes, "")
            names = name_vectors(described, train.origin.store)
        if names is None or (descriptions is None and not rows.beat_chance(names)):
            return None, rows.left_out(None, None)
        named = rows.left_out(names, None)
        if not rows.counts.all():  # A class with no rows has nothing but its name.
            return names, named
        plain = rows.left_out(None, None)
        if not plain.beats(named):
            return names, named
        say = log.warning if descriptions else log.info
        say("On left-out rows the class names hurt, so they are not used.")
        return None, plain


def zero_shot_head(spec: FeatureSpec, store: FeatureStore, guidance: Guidance) -> Candidate:
    """From class names alone, and unlabelled texts if there are any."""
    clock = Clock()
    names = name_vectors(guidance.descriptions or {}, store)
    assert names is not None
    texts = None if guidance.unlabelled is None else sentence_vectors(guidance.unlabelled)
    centres = find_centres(np.zeros_like(names), np.zeros(len(names)), names, texts)
    # A text is less like its class's name than that name is like itself, by about half.
    scores = centres.scores(names) / 2 if texts is None else centres.scores(texts)
    calibration = Calibration(spec.task, spec.task.neutral_scale(scores), 0.0, 0.0)
    head = _centroid_head(spec, store.backbone, centres, calibration)
    findings = Findings(names=True, unlabelled=0 if texts is None else len(texts))
    return Candidate(CENTROIDS.name, head, None, seconds=clock.spent, findings=findings)


def _centroid_head(
    spec: FeatureSpec, backbone: Backbone | None, centres: "Centres", calibration: Calibration
) -> Centroids:
    head = Centroids(spec, sentence_pooling(backbone))
    bias = centres.offsets * calibration.scale + calibration.bias
    head.get_layer("scores").set_weights([centres.directions * calibration.scale, bias])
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
        targets = Targets(train)
        places = scored_rows(train, seed)
        members = (targets.matrix * targets.weights[:, None]).tocsr()
        parts = (slice(n, n + _SUMMED_ROWS) for n in range(0, len(train), _SUMMED_ROWS))
        self.sums = np.sum([members[p].T @ sentence_vectors(train.take(p)) for p in parts], axis=0)
        self.counts = members.sum(axis=0)
        self.scored = train.take(places)
        self._members = members[places]
        self._vectors = sentence_vectors(self.scored)
        self._checkable = ~train.lone_rows()[places]
        self._folds = [held for _, held in self.scored.fold_rows(_FOLDS, seed) if len(held)]

    def beat_chance(self, names: np.ndarray) -> bool:
        """Whether names alone are right clearly more often than a guess would be."""
        truth = self._members.toarray() > 0
        hits = truth[np.arange(len(truth)), (self._vectors @ names.T).argmax(axis=1)].sum()
        chance = truth.mean(axis=1).sum()
        return bool(hits > chance + np.sqrt(chance) / 2)

    def left_out(self, names: np.ndarray | None, unlabelled: np.ndarray | None) -> _LeftOut:
        scores = np.empty(self._members.shape, np.float32)
        for held in self._folds:
            own = self._members[held]
            vectors = self._vectors[held]
            counts = self.counts - own.sum(axis=0)
            # Rounding would leave a direction behind in a class that has no row left.
            sums = (self.sums - own.T @ vectors) * (counts > 1e-6)[:, None]
            scores[held] = find_centres(sums, counts, names, unlabelled).scores(vectors)
        rows = self.scored.take(self._checkable)
        task = rows.task
        checked = scores[self._checkable]
        neutral = task.neutral_scale(scores)
        if task.is_exclusive:
            fit = fit_temperature(task, checked, rows.indicators(), rows.weights, neutral)
        else:  # Each class is a yes or a no, and needs its own bias.
            fit = fit_scale_and_bias(task, checked, rows.targets, rows.weights, neutral)
        return _LeftOut(scores, fit)


class Centres(NamedTuple):
    """A row's scores are `vector @ directions + offsets`."""

    directions: np.ndarray
    offsets: np.ndarray

    def scores(self, vectors: np.ndarray) -> np.ndarray:
        return vectors @ self.directions + self.offsets


def find_centres(
    sums: np.ndarray, counts: np.ndarray, names: np.ndarray | None, unlabelled: np.ndarray | None
) -> Centres:
    """With `unlabelled` texts, this is soft k-means in which rows and names hold each class still.

    Args:
        sums: Of each class's labelled rows, `[classes, hidden]`.
        counts: How many those are.
        names: A vector for each class, which is zero if it has no name.
        unlabelled: `[rows, hidden]`.
    """
    names = np.zeros_like(sums) if names is None else names
    if unlabelled is None and not counts.any():
        return Centres(names.T, np.zeros(len(names), np.float32))
    # Names share a direction, and texts another. Each is centred on its own kind.
    mean = sums.sum(axis=0) / counts.sum() if unlabelled is None else unlabelled.mean(axis=0)
    is_named = names.any(axis=1, keepdims=True)
    names = is_named * (names - names.sum(axis=0) / max(2, int(is_named.sum())))
    anchors = sums - counts[:, None] * mean + _NAME_ROWS * names
    centres = normalize(anchors)
    if unlabelled is not None:
        texts = normalize(unlabelled - mean)
        for _ in range(_ROUNDS):
            cosines = texts @ centres.T
            shares = softmax(cosines * (_INVERSE_TEMPERATURE / (cosines.std() + 1e-6)), axis=1)
            pulls = shares.T @ texts / (shares.sum(axis=0)[:, None] + 1)
            centres = normalize(anchors + _UNLABELLED_ROWS * pulls)
    return Centres(centres.T, -centres @ mean)


def sentence_pooling(backbone: Backbone | None) -> str:
    """The stack whose last layer was trained to stand for a sentence."""
    return declared_by(backbone.checkpoint).pooling if backbone else "mean"


def sentence_vectors(rows: Features) -> np.ndarray:
    """At unit length."""
    pooling = sentence_pooling(rows.backbone)
    vectors = np.empty((len(rows), rows.spec.hidden_dim), np.float32)
    for places, batch in rows.batches([pooling]):
        vectors[places] = normalize(batch[pooling][:, -1].astype(np.float32))
    return vectors


def name_vectors(descriptions: Mapping[Label, str], store: FeatureStore) -> np.ndarray | None:
    """A unit vector for each class, or zeros for one with no words. None if no class has any.

    A name and its description count alike.
    """
    texts = []
    owners = []
    shares = []
    named = zip(class_phrases(descriptions), descriptions.values(), strict=True)
    for number, (words, description) in enumerate(named):
        phrases = [template.format(words) for template in _TEMPLATES if words]
        for kind in filter(any, [phrases, [description]]):
            texts += kind
            owners += [number] * len(kind)
            shares += [1 / len(kind)] * len(kind)
    if not texts:
        return None
    vectors = np.zeros((len(descriptions), store.backbone.shape[1]), np.float32)
    pooling = sentence_pooling(store.backbone)
    for batch in store.engine.run(Examples(texts), [pooling]):
        units = normalize(batch.features[pooling][:, -1].astype(np.float32))
        np.add.at(
            vectors, np.take(owners, batch.rows), np.take(shares, batch.rows)[:, None] * units
        )
    return normalize(vectors)
