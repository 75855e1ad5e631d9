"""What the trainers of solved heads share: their targets, scored rows and calibration."""

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np

from cnntrans_tf.data.examples import Examples
from cnntrans_tf.errors import InputError, option
from cnntrans_tf.metrics.calibration import Calibration, fit_scale_and_bias
from cnntrans_tf.recipe import Recipe
from cnntrans_tf.records import Features
from cnntrans_tf.runtime.budget import Clock
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.splits.stratified import whole_groups
from cnntrans_tf.training.candidate import Candidate, HeldOut
from cnntrans_tf.training.record import Findings
from cnntrans_tf.training.trainer import Trainer, build_head, check_trainable

# Left-out scores are kept for no more rows, and rows times classes, than these.
_MAX_SCORED_ROWS = 50_000
_MAX_SCORES = 20_000_000


class Targets:
    """The labels as the task softens them, less their weighted mean, a few rows at a time."""

    def __init__(self, train: Features) -> None:
        check_trainable(train)
        self._task = train.task
        self.matrix = train.task.matrix(train.targets, train.spec.num_classes)[:, :-1]
        self.weights = np.ones(len(train), np.float32) if train.weights is None else train.weights
        mean = (self.weights.astype(float) @ self.matrix / len(train)).astype(np.float32)
        self.mean = self._task.softened(mean[None])[0]

    def __getitem__(self, rows: np.ndarray | slice) -> np.ndarray:
        return self._task.softened(self.matrix[rows].toarray()) - self.mean


def calibrate_left_out(train: Features, rows: np.ndarray, scores: np.ndarray) -> Calibration:
    """For ridge regression's left-out `scores` on some of the training `rows`."""
    task = train.task
    is_lone = train.lone_rows()
    neutral = task.neutral_scale(scores)
    checked = train.take(rows[~is_lone[rows]])
    if not is_lone.any():
        return fit_scale_and_bias(task, scores, checked.targets, checked.weights, neutral)
    classes = np.unique(train.targets[~is_lone])
    bias = np.zeros(scores.shape[1])
    if len(classes) < 2:
        return Calibration(task, neutral, bias, 0.0)
    targets = np.searchsorted(classes, checked.targets)
    scores = scores[~is_lone[rows]][:, classes]
    fit = fit_scale_and_bias(task, scores, targets, checked.weights, neutral)
    # A class that could not be checked is treated like the least favoured of the others.
    bias[:] = np.min(fit.bias)
    bias[classes] = fit.bias
    return Calibration(task, float(np.max(fit.scale)), bias, fit.loss)


def sample_rows(rows: Examples | Features, count: int, classes: int, seed: int) -> np.ndarray:
    """Of more than `classes` classes it takes a few whole, so that no row is alone in its own."""
    random = np.random.default_rng(seed)
    order = random.permutation(len(rows))
    if rows.task.is_exclusive:
        names, numbers = np.unique(np.asarray(rows.labels), return_inverse=True)
        ranks = random.permutation(len(names))[numbers[order]]
        order = order[np.argsort(ranks // classes, kind="stable")]
    return order[:count]


def scored_rows(train: Features, seed: int) -> np.ndarray:
    """The rows that get left-out scores: all, or of very many, a sample of whole groups."""
    most = min(_MAX_SCORED_ROWS, _MAX_SCORES // train.spec.num_classes)
    if len(train) <= most:
        return np.arange(len(train))
    return np.sort(whole_groups(train.split_groups, most, seed)[0])


class ClosedFormTrainer(Trainer):
    """Its `head` is a blank, and `run` gives a new one of the size that the rows call for."""

    def build(self) -> keras.Model:
        self.check_recipe()
        return build_head(self.entry, self.spec, Recipe(head_options=self.head_options()))

    def head_options(self) -> Mapping[str, Any]:
        return self.recipe.head_options

    def candidate(
        self, head: keras.Model, train: Features, held_out: HeldOut, clock: Clock, **found: Any
    ) -> Candidate:
        return Candidate(
            self.entry.name,
            head,
            held_out,
            known_classes=train.task.counts(train.targets, train.spec.num_classes) > 0,
            rows=len(train),
            seconds=clock.spent,
            findings=Findings(**found),
        )

    def check_recipe(self) -> None:
        name = self.entry.name
        default = vars(self.entry.default)
        if self.recipe.fine_tune:
            raise InputError(
                f"The head {name!r} has no gradient to fine-tune by. Use {option('head', 'auto')}."
            )
        changed = [field for field, value in vars(self.recipe).items() if value != default[field]]
        if ignored := [field for field in changed if field != "head_options"]:
            log.warning(
                "The head %r is solved in one go, and ignores %s.", name, ", ".join(ignored)
            )
