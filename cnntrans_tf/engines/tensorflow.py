"""The engine for GPUs and `tf.distribute`. Its forward pass is also the SavedModel's."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.backbone.feature_names import Feature
from cnntrans_tf.backbone.tokenizer import Tokens, length_batches
from cnntrans_tf.engines.engine import Engine, Forward, join_padded
from cnntrans_tf.engines.keras_encoder import Encoder, load_encoder
from cnntrans_tf.engines.packing import pad_rows, window_counts
from cnntrans_tf.errors import InputError, option
from cnntrans_tf.runtime.cpu import prefers_transposed
from cnntrans_tf.runtime.placement import Placement
from cnntrans_tf.runtime.progress import log

GraphForward = Callable[[tf.Tensor, tf.Tensor, tf.Tensor], list[tf.Tensor]]
_CPU_TOKENS = 2048
_GPU_TOKENS = 16_384


class TensorFlowEngine(Engine):
    """The devices take batches in turn. A batch that runs one out of memory is halved."""

    def __init__(self, backbone: Backbone, precision: str, placement: Placement) -> None:
        super().__init__(backbone, precision, placement)
        self._encoders: dict[str, Encoder] = {}
        self._room = _GPU_TOKENS if placement.on_gpu else _CPU_TOKENS

    @property
    def streams(self) -> int:
        return 2 * len(self.placement.devices)

    def batches(self, lengths: np.ndarray) -> list[np.ndarray]:
        return length_batches(lengths, self._room)

    def load(self, features: Sequence[Feature]) -> Forward:
        specs = [tf.TensorSpec([None], tf.int32)] * 3
        functions = (
            tf.function(self.graph(features, d), autograph=False) for d in self.placement.devices
        )
        turns = itertools.cycle([function.get_concrete_function(*specs) for function in functions])

        def forward(tokens: Tokens) -> dict[Feature, np.ndarray]:
            return dict(zip(features, self._within_memory(next(turns), tokens), strict=True))

        return forward

    def graph(self, features: Sequence[Feature], device: str = "") -> GraphForward:
        """From packed `ids`, `segments` and `lengths` to the features, in graph ops.

        Call it outside any trace. One that loaded the weights would hold on to all of them.
        """
        encoder = self.encoder(device) if any(feature.depth for feature in features) else None
        window = self.backbone.max_length if self.backbone.windows > 1 else 0

        def forward(*tokens: tf.Tensor) -> list[tf.Tensor]:
            with tf.device(device):
                return compute_features(encoder, features, tokens, window)

        return forward

    def encoder(self, device: str = "") -> Encoder:
        with self._lock, tf.device(device):
            if device not in self._encoders:
                transposed = not self.placement.on_gpu and prefers_transposed(self.precision)
                checkpoint = self.backbone.checkpoint
                self._encoders[device] = load_encoder(checkpoint, self.precision, transposed)
            return self._encoders[device]

    def _within_memory(self, forward: GraphForward, tokens: Tokens) -> list[np.ndarray]:
        rows = len(tokens.lengths)
        size = rows * int(tokens.lengths.max())
        if size <= self._room or rows == 1:
            try:
                return [value.numpy() for value in forward(*map(tf.constant, tokens[:3]))]
            except tf.errors.ResourceExhaustedError as error:
                if rows == 1:
                    raise InputError(
                        f"The device has no memory for one row of {size} tokens through "
                        f"{self.backbone.checkpoint.name}. Lower {option('max_length')}, or "
                        "choose a smaller backbone."
                    ) from error
                self._room = min(self._room, size // 2)
                log.warning("The device ran out of memory. Batches now have %d tokens.", self._room)
        halves = np.array_split(np.arange(rows), 2)
        parts = [self._within_memory(forward, tokens.take(half)) for half in halves]
        return [join_padded(values) for values in zip(*parts, strict=True)]


def compute_features(
    encoder: Encoder | None,
    features: Sequence[Feature],
    tokens: Sequence[tf.Tensor],
    window: int = 0,
) -> list[tf.Tensor]:
    """Packed tokens to features.

    Args:
        encoder: None will do for `ids` alone.
        tokens: `ids`, `segments` and `lengths`.
        window: If not 0, each row is run in parts of this length.
    """
    ids, segments, lengths = tokens
    parts = lengths
    if window:
        numbers = tf.ragged.range(window_counts(lengths, window), row_splits_dtype=tf.int32)
        rows = numbers.value_rowids()
        parts = tf.minimum(tf.gather(lengths, rows) - window * numbers.values, window)
    if encoder is not None:
        stop = max(feature.depth for feature in features)
        outputs = encoder(
            {"ids": ids, "segments": segments, "lengths": parts},
            stop=stop,
            cls_only=all(feature.kind == "cls" for feature in features if feature.depth == stop),
            stacks=sorted({feature.kind for feature in features if feature.is_stack}),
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

    return list(map(value, features))
