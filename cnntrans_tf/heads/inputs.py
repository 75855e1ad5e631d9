"""Feeding features to any Keras model that serves as a head, ours or a user's."""

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from cnntrans_tf.backbone.backbone import FEATURES
from cnntrans_tf.errors import InputError
from cnntrans_tf.layers import Standardization
from cnntrans_tf.records import Features, FeatureSpec

_BATCH_ROWS = 256
_ADAPT_ROWS = 20_000


def input_names(head: keras.Model) -> tuple[str, ...]:
    """The features that a head reads. A single input with another name is taken for `cls`."""
    inputs = getattr(head, "inputs", None) if isinstance(head, keras.Model) else None
    if not inputs:
        raise InputError(
            f"A head must be a Functional or Sequential Keras model, not {type(head).__name__}. "
            "Start it with keras.Input(spec.shape, name='cls')."
        )
    names = tuple(tensor.name for tensor in inputs)
    if set(names) <= set(FEATURES):
        return names
    if len(names) == 1:
        return ("cls",)
    raise InputError(f"Name the head's inputs after the features {FEATURES}, not {names}.")


def arrange(head: keras.Model, batch: Mapping[str, Any]) -> Any:
    """A batch of features, as float32 and in the structure of the head's inputs."""
    values = [tf.cast(batch[name], tf.float32) for name in input_names(head)]
    if isinstance(head, keras.Sequential):
        return values[0]
    return keras.tree.pack_sequence_as(head.input, values)


def check_head(head: keras.Model, spec: FeatureSpec) -> None:
    """Refuses a model that does not turn stacks of this shape into these classes' probabilities."""
    names = input_names(head)
    for tensor in head.inputs:
        sizes = tuple(tensor.shape[1:])
        fits = all(size in (None, wanted) for size, wanted in zip(sizes, spec.shape, strict=False))
        if len(sizes) != 2 or not fits:
            raise InputError(
                f"The head takes rows of shape {sizes}, but the features are {spec.shape}. "
                "Build it from `features.spec`."
            )
    shapes = [tuple(tensor.shape[1:]) for tensor in head.outputs]
    if shapes != [(spec.num_classes,)]:
        raise InputError(
            f"The head gives outputs of shape {shapes}, but there are {spec.num_classes} classes. "
            "Give it one output, with a probability for each class."
        )
    own = getattr(head, "spec", spec)
    unnamed = tuple(range(spec.num_classes))
    if isinstance(own, FeatureSpec) and own.classes not in (spec.classes, unnamed):
        raise InputError(
            f"The head was built for the classes {own.classes!r:.200}, but the features have "
            f"{spec.classes!r:.200}. Give the features that it was trained on."
        )
    probe = np.random.default_rng(0).normal(size=(4, *spec.shape)).astype(np.float32)
    output = np.asarray(probabilities(head, dict.fromkeys(names, probe)))
    if not (np.all(output >= 0) and np.allclose(output.sum(axis=1), 1, atol=0.02)):
        raise InputError("The head's outputs are not probabilities. End it with a softmax.")


def probabilities(head: keras.Model, batch: Mapping[str, Any]) -> tf.Tensor:
    output = head(arrange(head, batch), training=False)
    return tf.cast(keras.tree.flatten(output)[0], tf.float32)


def predict(head: keras.Model, features: Features) -> np.ndarray:
    """Probabilities, `[rows, classes]`."""
    return np.concatenate([probabilities(head, batch) for batch in _batches(head, features)])


def adapt(head: keras.Model, features: Features) -> None:
    """Fits each of the head's `Standardization` layers, on a sample if there are many rows."""
    sample = features.take(np.random.default_rng(0).permutation(len(features))[:_ADAPT_ROWS])
    for layer in head.layers:
        if isinstance(layer, Standardization):
            lead = keras.Function(head.inputs, layer.input)
            layer.adapt(
                lead(keras.tree.flatten(arrange(head, batch))) for batch in _batches(head, sample)
            )


def _batches(head: keras.Model, features: Features) -> Any:
    for start in range(0, len(features), _BATCH_ROWS):
        part = features.take(slice(start, start + _BATCH_ROWS))
        yield {name: part.to_numpy(name) for name in input_names(head)}
