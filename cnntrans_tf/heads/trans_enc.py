"""The paper's head without its convolutions."""

from typing import Any

import keras

from cnntrans_tf.heads.encoder_head import EncoderHead
from cnntrans_tf.heads.spec_model import Spec


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class TransEnc(EncoderHead):
    """The two-layer encoder with linear Q, K and V in both. The arguments are `EncoderHead`'s."""

    def __init__(self, spec: Spec, **kwargs: Any) -> None:
        super().__init__(spec, "linear", {}, **kwargs)
