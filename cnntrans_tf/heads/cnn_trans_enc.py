"""The paper's head."""

from typing import Any

import keras

from cnntrans_tf.heads.encoder_head import EncoderHead
from cnntrans_tf.heads.spec_model import Spec


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class CNNTransEnc(EncoderHead):
    """`FirstEncoderLayer` with Q, K and V from CNN[CLS], `SecondEncoderLayer`, then a softmax.

    `kernel_size` and `cnn_dropout` go to the CNN[CLS] modules. The other arguments are
    `EncoderHead`'s.
    """

    def __init__(
        self, spec: Spec, kernel_size: int = 5, cnn_dropout: float = 0.3, **kwargs: Any
    ) -> None:
        first_layer = {"kernel_size": kernel_size, "cnn_dropout": cnn_dropout}
        super().__init__(spec, "cnn", first_layer, **kwargs)
