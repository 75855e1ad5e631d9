"""Features as a `tf.data` data set."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.autograph.experimental import do_not_convert

from cnntrans_tf.records.features import Features

# Rows of like length share a batch. They are sorted within this many batches, by lengths that are
# blurred a little, so that a small data set does not give the same batches on every pass.
_POOL_BATCHES = 32
_BLUR = 0.15


def batch_places(
    count: int, lengths: np.ndarray | None, batch_size: int, shuffle: bool, seed: int, repeat: bool
) -> tf.data.Dataset:
    """Batches of row numbers. Shuffled ones are grouped by their `lengths`, if they have any."""
    places = tf.data.Dataset.range(count)
    if shuffle:
        places = places.shuffle(max(1, count), seed=seed)
    if repeat:
        places = places.repeat()
    if not shuffle or lengths is None:
        return places.batch(batch_size, drop_remainder=repeat)

    @do_not_convert
    def cut(pool: tf.Tensor, draw: tf.Tensor) -> tf.data.Dataset:
        blur = tf.random.stateless_uniform(tf.shape(pool), [draw, 0], 1 - _BLUR, 1 + _BLUR)
        order = tf.argsort(tf.gather(lengths.astype(np.float32), pool) * blur)
        batches = tf.data.Dataset.from_tensor_slices(tf.gather(pool, order))
        return batches.batch(batch_size, drop_remainder=repeat)

    pooled = max(1, min(_POOL_BATCHES, count // batch_size))
    draws = tf.data.Dataset.random(seed, rerandomize_each_iteration=True)
    batches = tf.data.Dataset.zip(places.batch(pooled * batch_size), draws).flat_map(cut)
    if not repeat:
        batches = batches.apply(tf.data.experimental.assert_cardinality(-(-count // batch_size)))
    return batches.shuffle(pooled, seed=seed)


def load_batches(
    view: Features, names: Sequence[str], batches: tf.data.Dataset, share: tuple[int, int] | None
) -> tf.data.Dataset:
    """Replaces each batch of row numbers by its features and targets."""
    features = [view.spec.feature(name) for name in names]
    types = [tf.int32 if feature.kind == "ids" else tf.float16 for feature in features]

    def read(places: np.ndarray) -> list[np.ndarray]:
        return [view.read_rows(name, places) for name in names]

    weights = view.weights

    def load(places: tf.Tensor) -> Any:
        values = tf.nest.flatten(tf.numpy_function(read, [places], types))
        batch = {}
        for name, feature, value in zip(names, features, values, strict=True):
            shape = (places.shape[0], *feature.shape(view.spec.hidden_dim))
            batch[name] = tf.cast(tf.ensure_shape(value, shape), feature.dtype)
        if view.labels is None:
            return batch
        columns = [view.targets] if weights is None else [view.targets, weights]
        return batch, *(tf.gather(column, places) for column in columns)

    def load_share(places: tf.Tensor) -> tuple[object, ...]:
        # Keras averages each replica's rows, and then the replicas. One with no row gets a dummy.
        index, count = share or (0, 1)
        own = places[index::count]
        weight = tf.cast(count * tf.size(own) / tf.size(places), tf.float32)
        own = tf.concat([own, places[:1]], axis=0)[: tf.maximum(tf.size(own), 1)]
        loaded = load(own)
        own_weights = tf.ones(tf.shape(own)) if weights is None else loaded[2]
        return *loaded[:2], weight * own_weights

    # Nothing here is tuned, and freeing an iterator would wait for the tuner's thread to wake,
    # which takes up to a minute.
    options = tf.data.Options()
    options.autotune.enabled = False
    loaded = batches.map(do_not_convert(load_share if share else load))
    return loaded.prefetch(2).with_options(options)
