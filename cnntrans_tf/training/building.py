"""Building a head from the catalogue."""

import contextlib
import random
from collections.abc import Iterator

import keras
import numpy as np
import tensorflow as tf

from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.catalogue import HeadEntry
from cnntrans_tf.errors import InputError
from cnntrans_tf.heads import FineTuned
from cnntrans_tf.heads.inputs import check_head
from cnntrans_tf.recipe import Recipe
from cnntrans_tf.records import FeatureSpec
from cnntrans_tf.runtime.placement import Placement


def build_head(
    entry: HeadEntry,
    spec: FeatureSpec,
    recipe: Recipe,
    seed: int = 0,
    backbone: Backbone | None = None,
    placement: Placement | None = None,
) -> keras.Model:
    """The entry's model. A recipe that fine-tunes puts it on a copy of the `backbone`'s layers.

    It is built under the strategy in scope, or else that of `placement` or the backbone.
    """
    if recipe.fine_tune and backbone is None:
        raise InputError("Fine-tuning needs a backbone. Use features that `extract` made.")
    if recipe.fine_tune and backbone and backbone.windows > 1:
        raise InputError(
            "Windows cannot be fine-tuned. Use --long-texts truncate, or keep it frozen."
        )
    placement = placement or (backbone.placement if backbone else None)
    with contextlib.ExitStack() as scopes:
        if placement and not tf.distribute.has_strategy():
            if placement.on_gpu and not (backbone and backbone.runtime.precision == "float32"):
                scopes.callback(keras.config.set_dtype_policy, keras.config.dtype_policy())
                keras.config.set_dtype_policy("mixed_float16")
            if placement.strategy:
                scopes.enter_context(placement.strategy.scope())
        scopes.enter_context(seeded(seed))
        try:
            head = entry.builder(spec, **recipe.head_options)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"Cannot build the head {entry.name!r} with the options "
                f"{dict(recipe.head_options)}: {error}"
            ) from error
        check_head(head, spec)
        if recipe.fine_tune and backbone:
            return FineTuned.from_checkpoint(head, backbone.checkpoint, recipe.fine_tune)
    return head


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seeds Keras, which draws on Python's and NumPy's global generators, and puts those back."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    keras.utils.set_random_seed(int(seed))
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
