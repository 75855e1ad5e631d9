"""Gradient boosting on the extra columns, for any task."""

import itertools
import math
from typing import NamedTuple

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from cnntrans_tf.data.extra_columns import extra_feature
from cnntrans_tf.heads.trees import Trees
from cnntrans_tf.layers.tree_scores import DEPTH, LEAVES
from cnntrans_tf.records.features import Features
from cnntrans_tf.runtime.budget import Clock
from cnntrans_tf.tasks.task import Task
from cnntrans_tf.training.candidate import Candidate, HeldOut
from cnntrans_tf.training.closed_form.trainer import scored_rows

_FOLDS = 5
_RATE = 0.1
_MAX_TREES = 300  # In each fold.
_PATIENCE = 15
_MIN_LEAF = 10  # Rows.
_TREE_ROWS = 4000  # At most, and otherwise this share of a fold's.
_TREE_SHARE = 0.7
_MAX_WEIGHTS = 4_000_000


class Boosted(NamedTuple):
    """`shuffled` has, for each column, the held-out logits with that column's values shuffled."""

    candidate: Candidate
    shuffled: dict[str, np.ndarray]


class _Tree(NamedTuple):
    """As `TreeScores` holds one."""

    splits: np.ndarray
    leaves: np.ndarray

    def reached(self, answers: np.ndarray) -> np.ndarray:
        nodes = np.zeros(len(answers), int)
        for _ in range(DEPTH):
            nodes = 2 * nodes + 1 + answers[np.arange(len(answers)), self.splits[nodes]]
        return nodes - len(self.splits)

    def __call__(self, answers: np.ndarray) -> np.ndarray:
        return self.leaves[self.reached(answers)]


def boost(train: Features, seed: int) -> Boosted:
    """One model for each fold, all grown in step until their held-out loss stops falling.

    The head is their mean.
    """
    clock = Clock()
    rows = train.take(scored_rows(train, seed))
    task = rows.task
    feature = extra_feature(rows.encoding)
    answers = rows.read(feature)[:, 0].astype(np.uint8)
    truth = rows.indicators()
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights
    mean = np.average(truth, 0, weights)
    start = task.logits(mean.clip(1e-4, 1 - 1e-4) if task.has_classes else mean)
    folds = [fold for fold in rows.fold_rows(_FOLDS, seed) if all(map(len, fold))]
    random = np.random.default_rng(seed)
    logits = np.tile(start, (len(folds), len(rows), 1))
    rounds: list[list[_Tree]] = []
    losses = []
    for _ in range(min(_MAX_TREES, _MAX_WEIGHTS // (_FOLDS * LEAVES * truth.shape[1]))):
        rounds.append([])
        held_out = np.tile(start, (len(rows), 1))
        for own, (kept, held) in zip(logits, folds, strict=True):
            some = random.permutation(kept)[: min(_TREE_ROWS, math.ceil(_TREE_SHARE * len(kept)))]
            rounds[-1].append(_grow(task, answers[some], own[some], truth[some], weights[some]))
            own += rounds[-1][-1](answers)
            held_out[held] = own[held]
        losses.append(np.average(task.cross_entropy(held_out, truth), weights=weights))
        if len(losses) - np.argmin(losses) > _PATIENCE:
            break
    forests = list(zip(*rounds[: 1 + np.argmin(losses)], strict=True))

    def left_out(answers: np.ndarray) -> np.ndarray:
        result = np.tile(start, (len(rows), 1))
        for forest, (_, held) in zip(forests, folds, strict=True):
            result[held] += sum(tree(answers[held]) for tree in forest)
        return result

    shuffled = {}
    ends = itertools.accumulate((column.width for column in rows.encoding), initial=0)
    for column, (first, end) in zip(rows.encoding, itertools.pairwise(ends), strict=True):
        mixed = answers.copy()
        mixed[:, first:end] = random.permutation(answers[:, first:end])
        shuffled[column.name] = left_out(mixed)
    trees = [tree for forest in forests for tree in forest]
    head = Trees(rows.spec, feature, len(trees))
    splits, leaves = map(np.concatenate, zip(*trees, strict=True))
    head.get_layer("scores").set_weights([splits, leaves / len(forests), start])
    probabilities = task.probabilities(left_out(answers)).astype(np.float32)
    held_out_rows = HeldOut(rows, probabilities, "cross-validation")
    return Boosted(Candidate("columns", head, held_out_rows, seconds=clock.spent), shuffled)


def _grow(
    task: Task, answers: np.ndarray, logits: np.ndarray, truth: np.ndarray, weights: np.ndarray
) -> _Tree:
    """scikit-learn finds the splits, and each leaf takes a Newton step."""
    outputs = task.probabilities(logits)
    residuals = truth - outputs
    grower = DecisionTreeRegressor(max_depth=DEPTH, min_samples_leaf=_MIN_LEAF, random_state=0)
    found = grower.fit(answers, residuals / (residuals.std() or 1), weights).tree_
    # Each of our nodes is one of theirs. Below a leaf of theirs, ours are all that leaf.
    theirs = np.zeros(2 * LEAVES - 1, int)
    for node in range(LEAVES - 1):
        children = found.children_left[theirs[node]], found.children_right[theirs[node]]
        theirs[2 * node + 1 : 2 * node + 3] = children if children[0] >= 0 else theirs[node]
    curvature = outputs * (1 - outputs) if task.has_classes else np.ones_like(outputs)
    members = (theirs[LEAVES - 1 :, None] == grower.apply(answers)) * weights
    leaves = _RATE * (members @ residuals) / (members @ curvature + 1)
    return _Tree(found.feature[theirs[: LEAVES - 1]].clip(0), leaves)
