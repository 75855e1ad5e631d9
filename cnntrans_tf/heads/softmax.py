"""The linear baseline."""

from typing import Any

import keras

from cnntrans_tf.heads.head import Head
from cnntrans_tf.heads.spec_model import Spec


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class Softmax(Head):
    """`softmax(x W + b)` on the last layer's [CLS] vector."""

    def __init__(
        self, spec: Spec, standardize: bool = True, input_dropout: float = 0.0, **kwargs: Any
    ) -> None:
        options = {"standardize": standardize, "input_dropout": input_dropout}
        super().__init__(spec, lambda x, policy: x, options, "last", **kwargs)
