"""Boosted trees on a table's other columns."""

from typing import Any

import keras

from cnntrans_tf.heads.spec_model import Spec, SpecModel, checked_spec, feature_input
from cnntrans_tf.layers.tree_scores import TreeScores


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class Trees(SpecModel):
    """`TreeScores` on the `feature` that encodes the extra columns. It is solved, not trained."""

    def __init__(self, spec: Spec, feature: str, trees: int = 1, **kwargs: Any) -> None:
        spec = checked_spec(spec)
        answers = feature_input(spec, feature)
        logits = TreeScores(spec.num_classes, trees, name="scores")(answers)
        super().__init__(
            spec, {feature: answers}, logits, {"feature": feature, "trees": trees}, **kwargs
        )
