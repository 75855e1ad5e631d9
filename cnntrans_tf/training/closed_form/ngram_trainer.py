"""Solving the `ngrams` head."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from cnntrans_tf.heads import NGrams
from cnntrans_tf.layers.ngram_scores import ngram_keys
from cnntrans_tf.records import Features
from cnntrans_tf.runtime.budget import Clock
from cnntrans_tf.training.closed_form.sparse_ridge import solve_sparse
from cnntrans_tf.training.closed_form.targets import Targets, calibrate_left_out, scored_rows
from cnntrans_tf.training.closed_form.trainer import ClosedFormTrainer, solved
from cnntrans_tf.training.result import FitResult, HeldOut

_FOLDS = 5
_RIDGES = [0.1, 0.4, 1.5]
_MAX_WEIGHTS = 2_400_000  # With the keys, under 12 MB.
_MAX_NGRAMS = 200_000


class NGramTrainer(ClosedFormTrainer):
    """Ridge regression, with the ridge picked on the first of five folds."""

    def run(self, train: Features, validation: Features | None = None, **kwargs: Any) -> FitResult:
        clock, wanted = Clock(), Targets(train)
        keys, idf, bags = _bags(train, min(_MAX_NGRAMS, _MAX_WEIGHTS // train.spec.num_classes))
        roots = np.sqrt(wanted.weights)[:, None]  # Scaling a row by this weighs its error.
        bags, targets = sparse.csr_array(bags * roots), wanted[:] * roots
        scores, ridges = np.zeros_like(targets), _RIDGES
        for kept, held in train.fold_rows(_FOLDS, self.seed):
            if len(kept) and len(held):
                tried = [bags[held] @ solve_sparse(bags[kept], targets[kept], r) for r in ridges]
                best = int(np.argmin([np.square(values - targets[held]).sum() for values in tried]))
                scores[held], ridges = tried[best] / roots[held], [ridges[best]]
        scored = scored_rows(train, self.seed)
        calibration = calibrate_left_out(train, scored, scores[scored])
        weights = solve_sparse(bags, targets, ridges[0]) * calibration.weights[0]

        head = NGrams(train.spec, len(keys))
        layer = head.get_layer("scores")
        stop, kernel = layer.keys.numpy()[-1:], np.pad(weights, [(0, 1), (0, 0)])
        layer.set_weights([np.append(keys, stop), np.append(idf, 0), kernel, calibration.bias])
        probabilities = calibration.probabilities([scores[scored]])
        held_out = HeldOut(train.take(scored), probabilities, "cross-validation")
        return solved(head, held_out, len(train), clock, ngrams=len(keys), ridge=ridges[0])


def _bags(train: Features, most: int) -> tuple[np.ndarray, np.ndarray, sparse.csr_array]:
    """The `most` n-grams that most rows have, their inverse frequencies, and each row's bag."""
    rows, found = [], []
    for places, batch in train.batches(["ids"]):
        keys = np.sort(np.asarray(ngram_keys(batch["ids"])), axis=1)
        new = (keys > 0) & (np.diff(keys, axis=1, prepend=0) != 0)
        rows.append(np.repeat(places, new.sum(axis=1)).astype(np.int32))
        found.append(keys[new])
    keys, columns, counts = np.unique(
        np.concatenate(found), return_inverse=True, return_counts=True
    )
    idf = (1 + np.log((1 + len(train)) / (1 + counts))).astype(np.float32)
    bags = sparse.csr_array(
        (idf[columns], (np.concatenate(rows), columns)), (len(train), len(keys))
    )
    kept = np.sort(np.argsort(-counts, kind="stable")[:most])
    return keys[kept], idf[kept], sparse.csr_array(normalize(bags[:, kept]))
