"""TF-IDF on the tokeniser's own n-grams."""

from typing import Any, Self

import keras

from cnntrans_tf import migrations
from cnntrans_tf.heads.spec_model import Spec, SpecModel, checked_spec, feature_input
from cnntrans_tf.layers import HashedNGramScores, NGramScores
from cnntrans_tf.layers.sizes import Config


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class NGrams(SpecModel):
    """A linear model on tokens and pairs of tokens. It needs none of the backbone's layers.

    It is solved, not trained: `training.train_head` returns one that knows `count` n-grams, in a
    table of so many `buckets`. Those of the model formats 1 and 2 have no table.
    """

    def __init__(self, spec: Spec, count: int = 0, buckets: int | None = 1, **kwargs: Any) -> None:
        spec = checked_spec(spec)
        ids = feature_input(spec, "ids")
        if buckets is None:
            scores = NGramScores(spec.num_classes, count, name="scores")
        else:
            scores = HashedNGramScores(spec.num_classes, count, buckets, name="scores")
        options = {"count": count, "buckets": buckets}
        super().__init__(spec, {"ids": ids}, scores(ids), options, **kwargs)

    @classmethod
    def from_config(cls, config: Config) -> Self:
        return cls(**migrations.ngram_config(config))
