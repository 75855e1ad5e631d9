"""TF-IDF on the tokeniser's own n-grams."""

from typing import Any

import keras

from cnntrans_tf.heads.spec_model import Spec, SpecModel, checked_spec, feature_input
from cnntrans_tf.layers import NGramScores


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class NGrams(SpecModel):
    """A linear model on tokens and pairs of tokens. It needs none of the backbone's layers.

    It is solved, not trained: `training.train_head` returns one that knows `count` n-grams.
    """

    def __init__(self, spec: Spec, count: int = 0, **kwargs: Any) -> None:
        spec = checked_spec(spec)
        ids = feature_input(spec, "ids")
        logits = NGramScores(spec.num_classes, count, name="scores")(ids)
        super().__init__(spec, {"ids": ids}, logits, {"count": count}, **kwargs)
