"""Packed tokens to named features, in graph ops."""

from collections.abc import Mapping, Sequence

import tensorflow as tf

from cnntrans_tf.backbone.encoder import Encoder
from cnntrans_tf.backbone.feature_names import Feature
from cnntrans_tf.backbone.packing import pad_rows
from cnntrans_tf.backbone.tokenizers.tokenizer import window_counts


def compute_features(
    encoder: Encoder | None,
    features: Mapping[str, Feature],
    tokens: Sequence[tf.Tensor],
    window: int = 0,
) -> dict[str, tf.Tensor]:
    """Values are in the cache's float16, so that a head sees in service what it saw in training.

    Args:
        encoder: None will do for `ids` alone.
        features: By the names that the result takes.
        tokens: `ids`, `segments` and `lengths`.
        window: If not 0, each row is run in parts of this length. Its stacks are the parts' mean,
            weighted by length, and its token states are theirs end to end.
    """
    ids, segments, lengths = tokens
    parts = lengths
    if window:
        numbers = tf.ragged.range(window_counts(lengths, window), row_splits_dtype=tf.int32)
        rows = numbers.value_rowids()
        parts = tf.minimum(tf.gather(lengths, rows) - window * numbers.values, window)
    if encoder is not None:
        stop = max(feature.depth for feature in features.values())
        outputs = encoder(
            {"ids": ids, "segments": segments, "lengths": parts},
            stop=stop,
            cls_only=all(f.kind == "cls" for f in features.values() if f.depth == stop),
            stacks=sorted({feature.kind for feature in features.values() if feature.is_stack}),
        )

    def value(feature: Feature) -> tf.Tensor:
        if feature.kind == "ids":
            return pad_rows(tf.stack([ids, segments], axis=1), lengths, feature.padding)
        if not feature.is_stack:
            return pad_rows(tf.cast(outputs["states"][feature.depth - 1], tf.float16), lengths)
        stack = outputs[feature.kind][:, : feature.depth]
        if window and feature.kind == "max":
            stack = tf.math.segment_max(stack, rows)
        elif window:
            share = tf.cast(parts, tf.float32) / tf.cast(tf.gather(lengths, rows), tf.float32)
            stack = tf.math.segment_sum(stack * share[:, None, None], rows)
        return tf.cast(stack, tf.float16)

    return {name: value(feature) for name, feature in features.items()}
