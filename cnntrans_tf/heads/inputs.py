"""Feeding features to any Keras model that serves as a head, ours or a user's."""

from collections.abc import Callable, Iterator, Mapping
from typing import TypeAlias

import keras
import numpy as np
from keras import KerasTensor, ops

from cnntrans_tf.backbone.feature_names import KINDS, is_feature
from cnntrans_tf.errors import InputError
from cnntrans_tf.layers import Standardization, TunedLayers
from cnntrans_tf.layers.target_scale import TargetScale
from cnntrans_tf.records import Features, FeatureSpec

_ADAPT_ROWS = 20_000
_TUNED_ADAPT_ROWS = 512  # Each of them runs through the tuned layers.


Values = Mapping[str, KerasTensor]  # A batch's features, by name.
Inputs: TypeAlias = KerasTensor | list[KerasTensor] | Values  # As one model takes them.


def input_names(head: keras.Model) -> tuple[str, ...]:
    """The features that a head reads. A single input with another name is taken for `cls`."""
    inputs = getattr(head, "inputs", None) if isinstance(head, keras.Model) else None
    if not inputs:
        raise InputError(
            f"A head must be a Functional or Sequential Keras model, not {type(head).__name__}. "
            "Start it with keras.Input(spec.shape, name='cls')."
        )
    names = tuple(tensor.name for tensor in inputs)
    if all(map(is_feature, names)):
        return names
    if len(names) == 1:
        return ("cls",)
    raise InputError(f"Name the head's inputs after the features {KINDS}, not {names}.")


def as_inputs(head: keras.Model, batch: Values) -> Inputs:
    """The features that the head reads, in the structure of its inputs."""
    values = [batch[name] for name in input_names(head)]
    if isinstance(head, keras.Sequential):
        return values[0]
    return keras.tree.pack_sequence_as(head.input, values)


def arrange(head: keras.Model, batch: Values) -> Inputs:
    """`as_inputs`, for values in the types that the cache keeps."""
    return as_inputs(head, {name: _widened(name, batch[name]) for name in input_names(head)})


def check_head(head: keras.Model, spec: FeatureSpec) -> None:
    """Refuses a model that does not turn the spec's features into its classes' probabilities."""
    random = np.random.default_rng(0)
    probe = {}
    for name, tensor in zip(input_names(head), head.inputs, strict=True):
        sizes = tuple(tensor.shape[1:])
        shape = spec.feature(name).shape(spec.hidden_dim)
        fits = all(size in (None, wanted) for size, wanted in zip(sizes, shape, strict=False))
        if len(sizes) != 2 or not fits:
            raise InputError(
                f"The head takes rows of shape {sizes}, but the features are {shape}. "
                "Build it from `features.spec`."
            )
        size = (4, shape[0] or 3, shape[1])
        probe[name] = np.zeros(size) if name == "ids" else random.normal(size=size)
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
    output = np.asarray(probabilities(head, probe))
    # Only probabilities come back unchanged from the task's logits.
    if not np.allclose(spec.task.probabilities(spec.task.logits(output)), output, 0.02, 1e-6):
        ending = spec.task.activation
        raise InputError(f"The head's outputs are not probabilities. End it with a {ending}.")


def probabilities(head: keras.Model, batch: Values) -> KerasTensor:
    output = head(arrange(head, batch), training=False)
    return ops.cast(keras.tree.flatten(output)[0], "float32")


def predict(head: keras.Model, features: Features) -> np.ndarray:
    """Probabilities, `[rows, classes]`."""
    result = np.empty((len(features), features.spec.num_classes), np.float32)
    for places, batch in features.batches(input_names(head)):
        result[places] = probabilities(head, batch)
    return result


def adapt(head: keras.Model, features: Features) -> None:
    """Fits each of the head's `Standardization` layers, on a sample if there are many rows."""
    top = next((layer for layer in head.layers if isinstance(layer, TunedLayers)), None)
    order = np.random.default_rng(0).permutation(len(features))
    sample = features.take(order[: _TUNED_ADAPT_ROWS if top else _ADAPT_ROWS])

    def batches() -> Iterator[Values]:
        for _, batch in sample.batches(input_names(head)):
            made = top({name: _widened(name, batch[name]) for name in top.sources}) if top else {}
            yield {**batch, **made}

    _adapt(head.head if top else head, batches)
    adapt_units(head.head if top else head, features.labels)


def adapt_units(head: keras.Model, targets: np.ndarray | None) -> None:
    for layer in head.layers:
        if isinstance(layer, TargetScale) and targets is not None:
            layer.adapt(targets)


def _adapt(head: keras.Model, batches: Callable[[], Iterator[Values]]) -> None:
    for layer in head.layers:
        if isinstance(layer, Standardization):
            lead = keras.Function(head.inputs, layer.input)
            layer.adapt(lead(keras.tree.flatten(arrange(head, batch))) for batch in batches())


def _widened(name: str, values: KerasTensor) -> KerasTensor:
    return ops.cast(values, "int32" if name == "ids" else "float32")
