"""The tiny model that `distill` trains."""

from typing import Any

import keras

from cnntrans_tf.heads.spec_model import Spec, SpecModel, checked_spec, feature_input
from cnntrans_tf.layers import TokenBag

_DROPOUT = 0.1


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class Student(SpecModel):
    """A `TokenBag` with the arguments in `bag`, and one hidden layer. It needs no backbone."""

    def __init__(self, spec: Spec, bag: dict[str, Any], units: int = 256, **kwargs: Any) -> None:
        spec = checked_spec(spec)
        ids = feature_input(spec, "ids")
        x = keras.layers.Dropout(_DROPOUT, dtype="float32")(TokenBag(**bag, name="bag")(ids))
        x = keras.layers.Dense(units, "relu", dtype="float32", name="hidden")(x)
        logits = keras.layers.Dense(spec.num_classes, dtype="float32", name="logits")(x)
        super().__init__(spec, {"ids": ids}, logits, {"bag": bag, "units": units}, **kwargs)
