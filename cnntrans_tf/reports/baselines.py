"""What a model is set beside: the largest class, TF-IDF, and each backbone layer alone."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from cnntrans_tf.data import Examples
from cnntrans_tf.data.labels import Label
from cnntrans_tf.splits.stratified import fold_rows
from cnntrans_tf.tasks.task import Task
from cnntrans_tf.training.closed_form.kernel_tuning import layer_distances, left_out_untuned
from cnntrans_tf.training.closed_form.ridge import solve_sparse

_MAX_WEIGHTS = 5_000_000
_FOLDS = 10
# Ridge scores fall short of probabilities, so one of several labels is given from here up.
_THRESHOLD = 0.3


def majority(train: Examples, rows: int, classes: Sequence[Label]) -> np.ndarray:
    return _chosen(train.task, np.tile(_centred(train, classes)[1], (rows, 1)))


def tf_idf(train: Examples, new: Examples, classes: Sequence[Label]) -> np.ndarray:
    """Ridge regression on words and pairs of words."""
    vectorizer = TfidfVectorizer(
        token_pattern=r"\w+|[^\w\s]|^",
        ngram_range=(1, 2),
        sublinear_tf=True,
        max_features=_MAX_WEIGHTS // len(classes),
        dtype=np.float32,
    )
    targets, mean = _centred(train, classes)
    weights = solve_sparse(vectorizer.fit_transform(_joined(train)), targets, 0.5)
    return _chosen(train.task, vectorizer.transform(_joined(new)) @ weights + mean)


def cross_validated_tf_idf(rows: Examples, classes: Sequence[Label]) -> np.ndarray:
    result = majority(rows, len(rows), classes)
    strata = rows.task.strata(rows.targets(classes))
    for kept, held in fold_rows(rows.split_groups, strata, _FOLDS, seed=0):
        if len(kept) and len(held):
            result[held] = tf_idf(rows.take(kept), rows.take(held), classes)
    return result


def layer_alone(rows: Examples, vectors: np.ndarray, classes: Sequence[Label]) -> np.ndarray:
    """The leave-one-out labels of an untuned RBF kernel on one layer's vectors."""
    targets, mean = _centred(rows, classes)
    return _chosen(
        rows.task, left_out_untuned(layer_distances(vectors), targets, rows.split_groups) + mean
    )


def _joined(rows: Examples) -> Iterator[str]:
    return map(" ".join, zip(*rows.text_columns, strict=True))


def _centred(rows: Examples, classes: Sequence[Label]) -> tuple[np.ndarray, np.ndarray]:
    """The labels as 0/1 rows less their mean, and that mean."""
    targets = rows.task.indicators(rows.targets(classes), len(classes))
    return targets - targets.mean(axis=0), targets.mean(axis=0)


def _chosen(task: Task, scores: np.ndarray) -> np.ndarray:
    rule = dataclasses.replace(task.decision(scores.shape[1], _THRESHOLD), at_least_one=True)
    return task.choose(rule, scores)
