"""The tiny model that `distill` trains."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import KerasTensor

from cnntrans_tf.heads.spec_model import Spec, SpecModel, checked_spec, feature_input
from cnntrans_tf.layers import TokenTable, TrigramPooling


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class Student(SpecModel):
    """A `TokenTable` of the sizes in `table`, `TrigramPooling` and one hidden layer.

    It needs no backbone.
    """

    def __init__(self, spec: Spec, table: Sequence[int], units: int = 256, **kwargs: Any) -> None:
        spec = checked_spec(spec)
        ids = feature_input(spec, "ids")
        x = TrigramPooling(name="pooling")(TokenTable(*table, name="table")(ids), ids)
        x = keras.layers.Dense(units, "relu", dtype="float32", name="hidden")(x)
        logits = keras.layers.Dense(spec.num_classes, dtype="float32", name="logits")(x)
        options = {"table": list(table), "units": units}
        super().__init__(spec, {"ids": ids}, logits, options, **kwargs)
        self.width = table[-1]

    def embed(self, ids: KerasTensor) -> KerasTensor:
        """The mean of each text's token vectors, `[batch, width]`."""
        return self.get_layer("pooling")(self.get_layer("table")(ids), ids)[:, : self.width]
