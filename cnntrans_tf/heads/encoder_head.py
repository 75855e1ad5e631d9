"""What CNN-Trans-Enc and Trans-Enc share."""

from typing import Any

import keras
from keras import KerasTensor

from cnntrans_tf.heads.head import Head
from cnntrans_tf.heads.spec_model import Spec
from cnntrans_tf.layers import FirstEncoderLayer, SecondEncoderLayer
from cnntrans_tf.layers.sizes import Config, default_output_dim


class EncoderHead(Head):
    """The two-layer encoder. `first_layer` holds the arguments that only that layer takes.

    Args:
        model_dim: The paper's `d_m`. By default 380 for a hidden size of 768.
        num_heads: By default 20 for a hidden size of 768.
        output_dim: The paper's `outdim`. By default 320 for a hidden size of 768.
        feed_forward_ratio: Each feed-forward's width, as a multiple of its input's.
        dropout: Dropout inside both encoder layers.
        initialization: `identity` starts as a nearly linear model that predicts every class
            alike, which overfits far less than the paper's `xavier`.
    """

    def __init__(
        self,
        spec: Spec,
        qkv: str,
        first_layer: Config,
        *,
        model_dim: int | None = None,
        num_heads: int | None = None,
        output_dim: int | None = None,
        feed_forward_ratio: float = 1.0,
        dropout: float = 0.0,
        initialization: str = "identity",
        standardize: bool = True,
        input_dropout: float = 0.3,
        **kwargs: Any,
    ) -> None:
        shared: Config = {"model_dim": model_dim, "num_heads": num_heads}
        shared.update(dropout=dropout, initialization=initialization)

        def body(x: KerasTensor, policy: keras.DTypePolicy) -> KerasTensor:
            hidden = x.shape[-1]
            width = default_output_dim(hidden) if output_dim is None else output_dim
            first, second = (round(feed_forward_ratio * size) for size in (hidden, width))
            x = FirstEncoderLayer(
                qkv, **first_layer, **shared, feed_forward_dim=first, dtype=policy, name="first"
            )(x)
            return SecondEncoderLayer(
                width, **shared, feed_forward_dim=second, dtype=policy, name="second"
            )(x)

        options = {
            **first_layer,
            **shared,
            "output_dim": output_dim,
            "feed_forward_ratio": feed_forward_ratio,
            "standardize": standardize,
            "input_dropout": input_dropout,
        }
        super().__init__(spec, body, options, **kwargs)
        if initialization == "identity":
            kernel = self.get_layer("logits").kernel
            kernel.assign(keras.ops.zeros(kernel.shape))
