"""Solving the `ngrams` head."""

import dataclasses

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from cnntrans_tf.heads import NGrams
from cnntrans_tf.layers.ngram_scores import bucket_of, ngram_keys
from cnntrans_tf.records import Features
from cnntrans_tf.runtime.budget import Clock
from cnntrans_tf.splits.near_copies import MIN_TEXTS_TO_STORE, count_texts
from cnntrans_tf.training.candidate import Candidate, Guidance, HeldOut
from cnntrans_tf.training.closed_form.ridge import solve_sparse
from cnntrans_tf.training.closed_form.trainer import (
    ClosedFormTrainer,
    Targets,
    calibrate_left_out,
    scored_rows,
)

_FOLDS = 5
_RIDGES = [0.1, 0.4, 1.5]
_MAX_WEIGHTS = 2_400_000  # Under 10 MB, and the table takes as much at most.
_MAX_NGRAMS = 100_000
_BUCKETS_FOR_EACH = 24  # So one unknown n-gram in 24 is taken for a known one.


class NGramTrainer(ClosedFormTrainer):
    """Ridge regression, with the ridge picked on the first of five folds."""

    def run(self, train: Features, guidance: Guidance) -> Candidate:
        clock = Clock()
        wanted = Targets(train)
        places, idf, bags = _bags(train, min(_MAX_NGRAMS, _MAX_WEIGHTS // train.spec.num_classes))
        roots = np.sqrt(wanted.weights)[:, None]  # Scaling a row by this weighs its error.
        bags = sparse.csr_array(bags * roots)
        targets = wanted[:] * roots
        scores = np.zeros_like(targets)
        ridges = _RIDGES
        for kept, held in train.fold_rows(_FOLDS, self.runtime.seed):
            if len(kept) and len(held):
                tried = [bags[held] @ solve_sparse(bags[kept], targets[kept], r) for r in ridges]
                best = int(np.argmin([np.square(values - targets[held]).sum() for values in tried]))
                scores[held] = tried[best] / roots[held]
                ridges = [ridges[best]]
        scored = scored_rows(train, self.runtime.seed)
        calibration = calibrate_left_out(train, scored, scores[scored])
        weights = solve_sparse(bags, targets, ridges[0]) * calibration.scale

        head = NGrams(train.spec, len(idf) - 1, len(places))
        head.get_layer("scores").set_weights([places, idf, weights, calibration.bias])
        probabilities = calibration.probabilities(scores[scored])
        held_out = HeldOut(train.take(scored), probabilities, "cross-validation")
        fitted = self.candidate(head, train, held_out, clock, ngrams=len(idf) - 1)
        return dataclasses.replace(fitted, cost=4.0)  # On few rows it mostly adds only noise.


def _bags(train: Features, most: int) -> tuple[np.ndarray, np.ndarray, sparse.csr_array]:
    """The layer's `places` and `idf` for the `most` n-grams that most texts have, and the bags."""
    rows, keys = _ngrams(train)
    distinct, numbers = np.unique(keys, return_inverse=True)
    texts = count_texts(train.copy_keys, rows, numbers, len(distinct))
    commonest = np.argsort(-texts, kind="stable")[:most]
    kept = distinct[commonest[texts[commonest] >= MIN_TEXTS_TO_STORE]]

    places = np.zeros(_BUCKETS_FOR_EACH * len(kept) + 1, np.int32)
    filled = np.unique(bucket_of(kept, len(places)))
    places[filled] = 1 + np.arange(len(filled))
    columns = places[bucket_of(keys, len(places))]
    shape = len(train), len(filled) + 1
    has = sparse.csr_array((np.ones(len(rows), bool), (rows, columns)), shape)
    idf = (1 + np.log((1 + len(train)) / (1 + has.sum(axis=0)))).astype(np.float32)
    idf[0] = 0
    return places, idf, sparse.csr_array(normalize(has * idf))


def _ngrams(train: Features) -> tuple[np.ndarray, np.ndarray]:
    """Row numbers and keys, with each of a row's n-grams once."""
    rows = []
    found = []
    for places, batch in train.batches(["ids"]):
        keys = np.sort(np.asarray(ngram_keys(batch["ids"])), axis=1)
        new = (keys > 0) & (np.diff(keys, axis=1, prepend=0) != 0)
        rows.append(np.repeat(places, new.sum(axis=1)).astype(np.int32))
        found.append(keys[new])
    return np.concatenate(rows), np.concatenate(found)
