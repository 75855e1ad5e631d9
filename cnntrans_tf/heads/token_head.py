"""The family of heads that Kenneweg, Schroeder and Hammer search."""

from typing import Any

import keras
from keras import KerasTensor

from cnntrans_tf.errors import InputError
from cnntrans_tf.heads.head import Head
from cnntrans_tf.heads.spec_model import Spec
from cnntrans_tf.layers import MaskedConvolutions, MaskedPooling, TokenEncoderBlock


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class TokenHead(Head):
    """Encoder blocks, convolutions, pooling and dense layers, on the last layer's `tokens`.

    A token whose state is all zeros is padding, and changes nothing.

    Args:
        encoder_layers: How many `TokenEncoderBlock`s, with `num_heads` and `dropout`.
        conv_layers: The depth of `MaskedConvolutions`, with `filters`, `kernel_size` and `skip`.
        pooling: `cls`, `mean` or `max`.
        dense_layers: How many, counting the output layer. The others have `units` and ReLU.
    """

    def __init__(
        self,
        spec: Spec,
        *,
        encoder_layers: int = 0,
        num_heads: int = 4,
        dropout: float = 0.2,
        conv_layers: int = 1,
        filters: int = 100,
        kernel_size: int = 3,
        skip: bool = False,
        pooling: str = "max",
        dense_layers: int = 1,
        units: int = 100,
        input_dropout: float = 0.0,
        **kwargs: Any,
    ) -> None:
        if min(encoder_layers, conv_layers, dense_layers - 1) < 0:
            raise InputError(
                f"encoder_layers ({encoder_layers}) and conv_layers ({conv_layers}) must be 0 or "
                f"more, and dense_layers ({dense_layers}) must be 1 or more."
            )

        def body(x: KerasTensor, policy: keras.DTypePolicy) -> KerasTensor:
            for _ in range(encoder_layers):
                x = TokenEncoderBlock(num_heads, dropout, dtype=policy)(x)
            if conv_layers:
                x = MaskedConvolutions(conv_layers, filters, kernel_size, skip, dtype=policy)(x)
            x = MaskedPooling(pooling, dtype=policy)(x)
            for _ in range(dense_layers - 1):
                # He's scale keeps the signal alive through several narrow ReLU layers.
                x = keras.layers.Dense(
                    units, "relu", kernel_initializer="he_uniform", dtype=policy
                )(x)
            return x

        options = {
            "encoder_layers": encoder_layers,
            "num_heads": num_heads,
            "dropout": dropout,
            "conv_layers": conv_layers,
            "filters": filters,
            "kernel_size": kernel_size,
            "skip": skip,
            "pooling": pooling,
            "dense_layers": dense_layers,
            "units": units,
            "input_dropout": input_dropout,
        }
        super().__init__(spec, body, options, "tokens", **kwargs)
