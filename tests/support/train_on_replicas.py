"""Trains under a strategy, which only a new process can set up."""

import functools
import json
import sys

import keras
import numpy as np
import tensorflow as tf

import cnntrans_tf as ct
from cnntrans_tf.catalogue import find_head
from cnntrans_tf.runtime.placement import Placement
from cnntrans_tf.training.gradient.optimizers import ReplicatedLossScale

data, backbone, request = sys.argv[1:]
strategy = Placement(request).strategy
features = ct.extract(data, backbone=backbone, strategy=strategy, layers=2, features="tokens_1")


def flat(model):
    return np.concatenate([np.ravel(weight) for weight in model.get_weights()])


def plain():
    keras.utils.set_random_seed(0)
    states = keras.Input((None, 32), name="tokens_1")
    pooled = ct.layers.MaskedPooling("mean")(states)
    scores = keras.layers.Dense(3, "softmax")(keras.layers.Dense(8, "tanh")(pooled))
    model = keras.Model({"tokens_1": states}, scores)
    loss = "sparse_categorical_crossentropy"
    model.compile(keras.optimizers.SGD(0.5), loss, weighted_metrics=["accuracy"])
    return model


# Batches of 7, 7 and 1: none divides evenly, and the last leaves a replica with no row.
batches = functools.partial(features.take(slice(15)).dataset, "tokens_1", 7)
one = plain()
start = flat(one)
expected = one.fit(batches(), validation_data=batches(), epochs=2, shuffle=False, verbose=0)
with strategy.scope():
    several = plain()
shares = lambda share: batches(share=share)  # noqa: E731
found = ct.training.fit_replicated(several, shares, shares, epochs=range(2))
result = {
    "replicas": strategy.num_replicas_in_sync,
    "computed": features.report.computed,
    "error": np.linalg.norm(flat(several) - flat(one)) / np.linalg.norm(flat(one) - start),
    "accuracies": [history.history["val_accuracy"] for history in (found, expected)],
}

# The paper's two optimisers, and a third for a tuned layer.
entry = find_head("cnn-cls")
options = {"steps": 3, "batch_size": 9, "cnn_learning_rate": 1e-4, "fine_tune": 1}
recipe = entry.recipe("paper", options)
head = ct.training.build_head(
    entry, features.spec, recipe, features.backbone, features.origin.store.runtime
)
before = [weight.numpy() for weight in head.trainable_weights]
ct.training.fit(head, features, recipe=recipe)
moved = [np.any(a != b.numpy()) for a, b in zip(before, head.trainable_weights, strict=True)]
result |= {
    "steps": [int(part.iterations.numpy()) for part in head.optimizer.optimizers],
    "moved": np.mean(moved),
    "checksum": np.abs(flat(head)).sum(dtype=float),
}

# One replica's gradient overflows, and then neither's does.
with strategy.scope():
    weight = keras.Variable([1.0])
    scaled = ReplicatedLossScale(keras.optimizers.SGD(1.0), initial_scale=8.0)
    scaled.build([weight])


def apply(gradients):
    replica = tf.distribute.get_replica_context().replica_id_in_sync_group
    scaled.apply([tf.gather(gradients, [replica])], [weight])


step = tf.function(lambda gradients: strategy.run(apply, (gradients,)))
result["scaled"] = []
with Placement(strategy).together():  # Or one worker may leave while the other still needs it.
    for gradients in ([1.0, np.inf], [1.0, 1.0]):
        step(tf.constant(gradients))
        result["scaled"].append([weight.numpy()[0], scaled.dynamic_scale.numpy()])
print(json.dumps(result, default=float))
