"""`--layers auto`: the shallowest backbone that loses little accuracy, from one cached stack."""

import dataclasses

import numpy as np

from cnntrans_tf.backbone.config import allowed_loss
from cnntrans_tf.backbone.feature_names import DEFAULT_FEATURES
from cnntrans_tf.data import Examples
from cnntrans_tf.records import Features, FeatureStore
from cnntrans_tf.records.extraction import features_of
from cnntrans_tf.records.store import open_store
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.training.closed_form.kernel_tuning import layer_distances, left_out_untuned
from cnntrans_tf.training.closed_form.trainer import Targets, sample_rows
from cnntrans_tf.training.record import DepthScore

_SAMPLE_ROWS = 4000
_SAMPLE_CLASSES = 200


def choose_depth(
    request: str, examples: Examples, store: FeatureStore
) -> tuple[FeatureStore, list[DepthScore]]:
    """The store for the chosen depth, and each depth's score. Only a sample runs every layer."""
    backbone = store.backbone
    rows = sample_rows(examples, _SAMPLE_ROWS, _SAMPLE_CLASSES, store.runtime.seed)
    scores = depth_scores(features_of(examples.take(rows), store))
    layers = 1 + int(np.argmax(scores >= scores[-1] - allowed_loss(request) / 100 - 1e-9))
    log.info(
        f"Using {layers} of {len(scores)} layers: on {len(rows)} rows they score "
        f"{scores[layers - 1]:.1%} left out, and all of them {scores[-1]:.1%}."
    )
    table = [DepthScore(n, score) for n, score in enumerate(scores.tolist(), 1)]
    return open_store(dataclasses.replace(backbone.config, layers=layers), store.runtime), table


def depth_scores(features: Features) -> np.ndarray:
    """For each depth, the leave-one-out `hits` of an untuned kernel on the layers up to it."""
    stacks = [features.read(name) for name in DEFAULT_FEATURES]
    targets = Targets(features)
    centred = targets[:]
    truth = features.indicators()
    scores = []
    total = np.zeros((len(features),) * 2, np.float32)
    for layer in range(features.spec.num_layers):
        total += layer_distances(np.hstack([stack[:, layer] for stack in stacks]))
        left_out = left_out_untuned(total / (layer + 1), centred, features.split_groups)
        scores.append(features.task.hits(left_out + targets.mean, truth).mean(dtype=float))
    return np.array(scores)
