"""Kernels that learn unlabelled texts under guessed labels."""

import dataclasses

import numpy as np

from cnntrans_tf.catalogue.solved_heads import KERNEL
from cnntrans_tf.data.joining import join_examples
from cnntrans_tf.ensemble.blending import fit_blend
from cnntrans_tf.heads.inputs import predict
from cnntrans_tf.metrics.calibration import fit_temperature
from cnntrans_tf.recipe import Recipe
from cnntrans_tf.records.extraction import features_of
from cnntrans_tf.records.features import Features
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.training.candidate import Candidate, HeldOut
from cnntrans_tf.training.record import Findings
from cnntrans_tf.training.trainer import train_head

_MAX_TEXTS = 3000
_GUESS_WEIGHT = 1 / 3  # Beside a labelled row's.
# Tuned on guesses, the ridge would be as small as can be, and their errors would stay.
_RECIPE = Recipe(head_options={"ridge": 0.25})
_NAME = "self-trained kernel"


def learn_guesses(guessed: Features, train: Features, seed: int) -> Candidate:
    """A kernel of an entailment model's guesses alone. All labelled rows are held out of it."""
    kernel = train_head(KERNEL, None, guessed, seed)
    held_out = HeldOut(train, predict(kernel.head, train), "cross-validation")
    findings = Findings(names=True, guessed=len(guessed))
    return dataclasses.replace(kernel, name="entailment", held_out=held_out, findings=findings)


def self_train(teacher: Candidate, train: Features, unlabelled: Features, seed: int) -> Candidate:
    """The blend of both. The guesses are made again once, each by a kernel fitted without it.

    The guesses know of every labelled row, which flatters the new kernel's left-out predictions.
    So the blend keeps the teacher's, and is made no surer of itself than the teacher is.
    """
    assert train.origin is not None
    task = train.task
    unlabelled = unlabelled.take(slice(_MAX_TEXTS))
    labelled = dataclasses.replace(train.examples(), weights=train.weights, encoding=())
    first_guesses = predict(teacher.head, unlabelled)
    guesses = first_guesses
    for _ in range(2):
        labels = np.array(train.classes, object)[guesses.argmax(axis=1)]
        guessed = dataclasses.replace(unlabelled.examples(), labels=labels)
        both = join_examples(labelled, guessed.with_weights(_GUESS_WEIGHT))
        rows = features_of(both, train.origin.store, train.classes)
        kernel = train_head(KERNEL, _RECIPE, rows, seed)
        if len(kernel.predictions.rows) < len(rows):
            return teacher  # There are too many classes to keep every left-out score.
        own, guesses = np.split(kernel.predictions.probabilities, [len(train)])

    student = Candidate(_NAME, kernel.head, HeldOut(train, own, kernel.predictions.method))
    mixture = fit_blend([teacher, student], train)
    if mixture.members[-1].name != _NAME:
        log.info("On left-out rows, learning from guessed labels does not help, so it is left out.")
        return teacher
    answers = np.array([first_guesses, guesses][-len(mixture.members) :])
    logits = np.sum(mixture.weights[:, None] * task.logits(answers), axis=0)
    neutral = float(np.std(task.logits(first_guesses)) / np.std(logits))
    scale = fit_temperature(task, logits, first_guesses, neutral=neutral).scale
    mixture = dataclasses.replace(mixture, weights=scale * mixture.weights)
    findings = teacher.findings | mixture.candidate().findings
    return dataclasses.replace(teacher, head=mixture.head(), findings=findings)
