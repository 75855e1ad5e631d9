"""`--layers auto`: the shallowest backbone that loses little accuracy, from one cached stack."""

from typing import Any

import numpy as np

from cnntrans_tf.backbone.depth import allowed_loss
from cnntrans_tf.backbone.feature_names import DEFAULT_FEATURES
from cnntrans_tf.data import Examples
from cnntrans_tf.progress import log
from cnntrans_tf.records import Features, FeatureStore
from cnntrans_tf.records.extraction import extract_examples
from cnntrans_tf.ridge.kernel import solve_exact
from cnntrans_tf.ridge.tuning import FIRST_RIDGE, FIRST_SCALE, distances
from cnntrans_tf.training.solving import Targets, sample_rows

_SAMPLE_ROWS, _SAMPLE_CLASSES = 4000, 200


def choose_depth(
    request: str, examples: Examples, store: FeatureStore, seed: int
) -> tuple[FeatureStore, list[dict[str, Any]]]:
    """The store for the chosen depth, and each depth's score. Only a sample runs every layer."""
    rows = sample_rows(examples, _SAMPLE_ROWS, _SAMPLE_CLASSES, seed)
    scores = depth_scores(extract_examples(examples.take(rows.tolist()), store))
    layers = 1 + int(np.argmax(scores >= scores[-1] - allowed_loss(request) / 100 - 1e-9))
    log.info(
        "Using %d of %d layers: on %d rows they score %.1f%% left out, and all of them %.1f%%.",
        *(layers, len(scores), len(rows), 100 * scores[layers - 1], 100 * scores[-1]),
    )
    table = [{"layers": n, "accuracy": score} for n, score in enumerate(scores.tolist(), 1)]
    return FeatureStore(store.backbone.with_layers(layers), store.root), table


def depth_scores(features: Features) -> np.ndarray:
    """For each depth, the leave-one-out accuracy of an untuned kernel on the layers up to it.

    Where a row has several labels, it counts as right if its likeliest class is one of them.
    """
    stacks, targets = [features.read(name) for name in DEFAULT_FEATURES], Targets(features)
    centred, scores = targets[np.arange(len(features))], []
    total = np.zeros((len(features),) * 2, np.float32)
    for layer in range(features.spec.num_layers):
        vectors = np.hstack([stack[:, layer] for stack in stacks]).astype(np.float32)
        vectors = (vectors - vectors.mean(axis=0)) / (vectors.std(axis=0) + 1e-3)
        total += distances(vectors[:, None])[0]
        kernel = np.exp(total * np.float32(-FIRST_SCALE / (layer + 1)))
        left_out = solve_exact(kernel, centred, features.units, FIRST_RIDGE)[1] + targets.mean
        hits = np.take_along_axis(centred + targets.mean, left_out.argmax(axis=1)[:, None], axis=1)
        scores.append(np.mean(hits > 0.5))
    return np.array(scores)
