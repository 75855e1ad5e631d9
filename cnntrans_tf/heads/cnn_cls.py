"""CNN[CLS] on its own."""

from typing import Any

import keras
from keras import KerasTensor

from cnntrans_tf import layers
from cnntrans_tf.heads.head import Head
from cnntrans_tf.heads.spec_model import Spec


@keras.saving.register_keras_serializable(package="cnntrans_tf", name="CNNCLSHead")
class CNNCLS(Head):
    """One `layers.CNNCLS` on the stack, flattened. The arguments are that layer's."""

    def __init__(
        self,
        spec: Spec,
        model_dim: int | None = None,
        kernel_size: int = 5,
        cnn_dropout: float = 0.3,
        standardize: bool = True,
        input_dropout: float = 0.0,
        **kwargs: Any,
    ) -> None:
        def body(x: KerasTensor, policy: keras.DTypePolicy) -> KerasTensor:
            module = layers.CNNCLS(model_dim, None, kernel_size, cnn_dropout, dtype=policy)
            return keras.layers.Flatten(dtype=policy)(module(x))

        options = {
            "model_dim": model_dim,
            "kernel_size": kernel_size,
            "cnn_dropout": cnn_dropout,
            "standardize": standardize,
            "input_dropout": input_dropout,
        }
        super().__init__(spec, body, options, **kwargs)
