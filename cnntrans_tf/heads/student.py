"""The tiny model that `distill` trains."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import KerasTensor

from cnntrans_tf.heads.spec_model import Spec, SpecModel, checked_spec, feature_input
from cnntrans_tf.layers import TrigramBag
from cnntrans_tf.layers.target_scale import TargetScale


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class Student(SpecModel):
    """A `TrigramBag` of the sizes in `bag`, and one hidden layer. It needs no backbone."""

    def __init__(self, spec: Spec, bag: Sequence[int], units: int = 256, **kwargs: Any) -> None:
        spec = checked_spec(spec)
        ids = feature_input(spec, "ids")
        x = TrigramBag(*bag, name="bag")(ids)
        x = keras.layers.Dense(units, "relu", dtype="float32", name="hidden")(x)
        logits = keras.layers.Dense(spec.num_classes, dtype="float32", name="logits")(x)
        if not spec.task.has_classes:
            logits = TargetScale(name="units")(logits)
        super().__init__(spec, {"ids": ids}, logits, {"bag": list(bag), "units": units}, **kwargs)

    def from_pooled(self, x: KerasTensor) -> KerasTensor:
        """The probabilities for what a `TrigramBag` gave."""
        for layer in self.layers[self.layers.index(self.get_layer("hidden")) :]:
            x = layer(x)
        return x
