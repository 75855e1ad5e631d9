"""Kernel ridge regression on every layer."""

from collections.abc import Sequence
from typing import Any

import keras

from cnntrans_tf.backbone.feature_names import ALONE, POOLINGS, default_merge
from cnntrans_tf.errors import InputError
from cnntrans_tf.heads.spec_model import Spec, SpecModel, checked_spec, feature_input
from cnntrans_tf.layers import (
    PairContrast,
    ProjectedRBFScores,
    RBFScores,
    StackBlocks,
    Standardization,
)


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class Kernel(SpecModel):
    """An RBF kernel between a row's standardised stacks and those of landmark rows.

    It is solved, not trained: `training.train_head` returns one with as many landmarks as it needs.

    Args:
        poolings: The stacks that it reads, of `cls`, `mean` and `max`.
        merge: How many adjacent layers are averaged into a block. By default 2 for BERT-base.
        contrast: For pairs, adds `PairContrast` of the two texts' means.
        apart: Takes those means from a second pass, in which each text is a row of its own.
        landmarks: How many rows it holds.
        rank: The dimensions that it keeps of each, or None for all.
    """

    def __init__(
        self,
        spec: Spec,
        poolings: Sequence[str] = ("cls", "mean"),
        merge: int | None = None,
        contrast: bool = True,
        landmarks: int = 1,
        rank: int | None = None,
        apart: bool = False,
        **kwargs: Any,
    ) -> None:
        spec = checked_spec(spec)
        poolings = poolings.split(",") if isinstance(poolings, str) else list(poolings)
        if not poolings or set(poolings) - set(POOLINGS):
            raise InputError(f"poolings must be some of {', '.join(POOLINGS)}, not {poolings}.")
        merge = default_merge(*spec.shape) if merge is None else merge
        if merge < 1:
            raise InputError(f"merge must be 1 or more, not {merge}.")
        halves = (ALONE if apart else ("first", "second")) if contrast and spec.paired else ()
        inputs = {name: feature_input(spec, name) for name in [*poolings, *halves]}
        exact = {"dtype": "float32"}
        x = StackBlocks(merge, **exact)([inputs[name] for name in poolings])
        if halves:
            pair = StackBlocks(merge, **exact)([inputs[name] for name in halves])
            pair = PairContrast(**exact)(Standardization(**exact)(pair))
            x = keras.layers.Concatenate(axis=1, **exact)([x, pair])
        x = Standardization(**exact, name="blocks")(x)
        if rank is None:
            logits = RBFScores(spec.num_classes, landmarks, name="scores")(x)
        else:
            logits = ProjectedRBFScores(spec.num_classes, landmarks, rank, name="scores")(x)
        options = {
            "poolings": poolings,
            "merge": merge,
            "contrast": contrast,
            "apart": apart,
            "landmarks": landmarks,
            "rank": rank,
        }
        super().__init__(spec, inputs, logits, options, **kwargs)
