"""What a model is set beside: the largest class, TF-IDF, and each backbone layer alone."""

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from cnntrans_tf.data import Examples
from cnntrans_tf.data.splits import fold_rows
from cnntrans_tf.ridge.kernel import rbf, solve_exact
from cnntrans_tf.ridge.sparse import solve_sparse

_MOST_WEIGHTS = 5_000_000
_FOLDS = 5
# Ridge scores fall short of probabilities, so one of several labels is given from here up.
_THRESHOLD = 0.3


def majority(train: np.ndarray, rows: int, classes: int) -> np.ndarray:
    return _chosen(np.tile(_targets(train, classes).mean(axis=0), (rows, 1)), train.ndim == 2)


def tf_idf(train: Examples, truth: np.ndarray, new: Examples, classes: int) -> np.ndarray:
    """Ridge regression on words and pairs of words."""
    vectorizer = TfidfVectorizer(
        token_pattern=r"\w+|[^\w\s]|^",
        ngram_range=(1, 2),
        sublinear_tf=True,
        max_features=_MOST_WEIGHTS // classes,
        dtype=np.float32,
    )
    bags, targets = vectorizer.fit_transform(_joined(train)), _targets(truth, classes)
    mean = targets.mean(axis=0)
    scores = vectorizer.transform(_joined(new)) @ solve_sparse(bags, targets - mean, 0.5) + mean
    return _chosen(scores, truth.ndim == 2)


def cross_validated_tf_idf(rows: Examples, truth: np.ndarray, classes: int) -> np.ndarray:
    result = majority(truth, len(truth), classes)
    strata = truth + 1 if truth.ndim == 1 else np.zeros(len(truth), int)
    for kept, held in fold_rows(rows.units, strata, _FOLDS, seed=0):
        if len(kept) and len(held):
            parts = rows.take(kept.tolist()), rows.take(held.tolist())
            result[held] = tf_idf(parts[0], truth[kept], parts[1], classes)
    return result


def layer_alone(
    vectors: np.ndarray, truth: np.ndarray, units: np.ndarray, classes: int
) -> np.ndarray:
    """The leave-one-out labels of an untuned RBF kernel on one layer's vectors."""
    centred = vectors.astype(np.float32) - vectors.mean(axis=0, dtype=np.float32)
    scaled = centred / (centred.std(axis=0) + 1e-3) * np.float32(np.sqrt(0.3 / vectors.shape[1]))
    targets = _targets(truth, classes)
    mean = targets.mean(axis=0)
    scores = solve_exact(rbf(scaled, scaled), targets - mean, units, 0.1)[1] + mean
    return _chosen(scores, truth.ndim == 2)


def _joined(rows: Examples) -> list[str]:
    return (
        rows.texts
        if rows.pairs is None
        else list(map(" ".join, zip(rows.texts, rows.pairs, strict=True)))
    )


def _targets(truth: np.ndarray, classes: int) -> np.ndarray:
    return np.float32(
        truth[:, :classes] if truth.ndim == 2 else truth[:, None] == np.arange(classes)
    )  # type: ignore[return-value]


def _chosen(scores: np.ndarray, several: bool) -> np.ndarray:
    if not several:
        return scores.argmax(axis=1)
    return scores >= np.minimum(scores.max(axis=1, keepdims=True), _THRESHOLD)
