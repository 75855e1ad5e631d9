"""Solving the `ngrams` head."""

import time

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from cnntrans_tf.heads import NGrams
from cnntrans_tf.layers.ngram_scores import ngram_keys
from cnntrans_tf.metrics.calibration import fit_calibration
from cnntrans_tf.records import Features
from cnntrans_tf.ridge.sparse import solve_sparse
from cnntrans_tf.training.result import FitResult, HeldOut
from cnntrans_tf.training.solving import Targets, scored_rows

_FOLDS = 5
_RIDGES = (0.1, 0.4, 1.5)
_MOST_WEIGHTS = 2_400_000  # With the keys, under 12 MB.
_MOST_NGRAMS = 200_000


def solve_ngrams(train: Features, seed: int = 0) -> FitResult:
    """Ridge regression, with the ridge picked on the first of five folds."""
    started, targets = time.perf_counter(), Targets(train)
    keys, rarity, bags = _bags(train, min(_MOST_NGRAMS, _MOST_WEIGHTS // train.spec.num_classes))
    every, scores = (
        targets[np.arange(len(train))],
        np.zeros((len(train), train.spec.num_classes), np.float32),
    )
    ridges: tuple[float, ...] = _RIDGES
    for kept, held in train.fold_rows(_FOLDS, seed):
        if len(kept) and len(held):
            tried = [bags[held] @ solve_sparse(bags[kept], every[kept], ridge) for ridge in ridges]
            best = int(np.argmin([np.square(values - every[held]).sum() for values in tried]))
            scores[held], ridges = tried[best], (ridges[best],)
    scored = scored_rows(train, seed)
    calibration = fit_calibration([scores[scored]], train.targets[scored])
    weights = solve_sparse(bags, every, ridges[0]) * calibration.weights[0]

    head = NGrams(train.spec, len(keys))
    layer = head.get_layer("scores")
    stop = layer.keys.numpy()[-1:]
    layer.set_weights(
        [
            np.append(keys, stop),
            np.append(rarity, 0),
            np.pad(weights, [(0, 1), (0, 0)]),
            calibration.bias,
        ]
    )
    held_out = HeldOut(
        train.take(scored), calibration.probabilities([scores[scored]]), "cross-validation"
    )
    notes = {"ngrams": len(keys), "ridge": ridges[0]}
    return FitResult(
        head, {}, 0, time.perf_counter() - started, len(train), None, False, held_out, notes
    )


def _bags(train: Features, most: int) -> tuple[np.ndarray, np.ndarray, sparse.csr_array]:
    """The `most` n-grams that most rows have, their inverse frequencies, and each row's bag."""
    rows, found = [], []
    for places, batch in train.batches(["ids"]):
        keys = np.sort(ngram_keys(batch["ids"]).numpy(), axis=1)
        new = (keys > 0) & (np.diff(keys, axis=1, prepend=0) != 0)
        rows.append(np.repeat(places, new.sum(axis=1)).astype(np.int32))
        found.append(keys[new])
    keys, columns, counts = np.unique(
        np.concatenate(found), return_inverse=True, return_counts=True
    )
    rarity = (1 + np.log((1 + len(train)) / (1 + counts))).astype(np.float32)
    bags = sparse.csr_array(
        (rarity[columns], (np.concatenate(rows), columns)), (len(train), len(keys))
    )
    kept = np.sort(np.argsort(-counts, kind="stable")[:most])
    return keys[kept], rarity[kept], sparse.csr_array(normalize(bags[:, kept]))
