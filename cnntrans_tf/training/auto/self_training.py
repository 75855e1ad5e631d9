"""A second kernel, which also learns the unlabelled texts under the labels that `auto` guesses."""

import dataclasses

import numpy as np
import scipy

from cnntrans_tf.catalogue.solved_heads import KERNEL
from cnntrans_tf.data.joining import join_examples
from cnntrans_tf.heads import Blend
from cnntrans_tf.heads.inputs import predict
from cnntrans_tf.records import Features
from cnntrans_tf.records.extraction import features_of
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.training.result import FitResult
from cnntrans_tf.training.trainer import train_head

_MAX_TEXTS = 3000
_GUESS_WEIGHT = 1 / 3  # Beside a labelled row's.
_RIDGE = 0.25  # Tuned on guesses, it would be as small as can be, and their errors would stay.
_SHARE = 0.75


def self_train(solved: FitResult, train: Features, unlabelled: Features, seed: int) -> FitResult:
    """The blend of both. It keeps the left-out predictions of `solved`, which no guess has touched.

    The guesses are made again once, each by a kernel that was fitted without it.
    """
    assert train.origin is not None
    assert solved.held_out is not None
    task, classes, count = train.task, np.array(train.classes, object), len(train)
    unlabelled = unlabelled.take(slice(_MAX_TEXTS))
    known = train.origin.examples.take(train.rows)
    known = dataclasses.replace(known, weights=train.weights)
    assert unlabelled.origin is not None
    texts = unlabelled.origin.examples.take(unlabelled.rows)
    guesses = before = predict(solved.head, unlabelled)
    for _ in range(2):
        guessed = dataclasses.replace(texts, labels=classes[guesses.argmax(axis=1)])
        both = join_examples(known, guessed.with_weights(_GUESS_WEIGHT))
        rows = features_of(both, train.origin.store, train.classes)
        kernel = train_head(KERNEL, None, rows, seed, ridge=_RIDGE)
        if kernel.held_out is None or len(kernel.held_out.rows) < len(rows):
            return solved  # There are too many classes to keep every left-out score.
        own, guesses = np.split(kernel.held_out.probabilities, [count])

    hits = [np.sum(p.argmax(axis=1) == train.targets) for p in (solved.held_out.probabilities, own)]
    if hits[1] < hits[0]:
        log.info("On left-out rows, learning from guessed labels does not help, so it is left out.")
        return solved
    # As sure of itself as `solved` was, since only that has been checked against real labels.
    mixed = (1 - _SHARE) * task.logits(before) + _SHARE * task.logits(guesses)

    def gap(sharpness: float) -> float:
        return abs(task.probabilities(sharpness * mixed).max(axis=1).mean() - before.max(1).mean())

    sharpness = scipy.optimize.minimize_scalar(gap, bounds=(0.02, 2)).x
    head = Blend(train.spec, [solved.head, kernel.head])
    weights = sharpness * np.outer([1 - _SHARE, _SHARE], np.ones(len(classes)))
    head.get_layer("mix").set_weights([weights, np.zeros(len(classes))])
    notes = {**solved.notes, "members": [*solved.notes["members"], "self-trained kernel"]}
    return dataclasses.replace(solved, head=head, notes=notes)
