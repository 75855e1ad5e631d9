"""Kim's CNN on one vector."""

from typing import Any

import keras
from keras import KerasTensor

from cnntrans_tf.heads.head import Head
from cnntrans_tf.heads.spec_model import Spec
from cnntrans_tf.layers.adaptive_max_pooling import AdaptiveMaxPooling
from cnntrans_tf.layers.sizes import STRIDE, convolved_length

_KERNEL_SIZES = (5, 10, 15)


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class KimCNN(Head):
    """Filters of length 5, 10 and 15 along the last [CLS] vector, pooled and concatenated.

    Args:
        pooled_dim: Each filter's length after adaptive max pooling. By default the length of the
            shortest feature map, which is 377 for a hidden size of 768.
    """

    def __init__(
        self,
        spec: Spec,
        pooled_dim: int | None = None,
        standardize: bool = True,
        input_dropout: float = 0.0,
        **kwargs: Any,
    ) -> None:
        def body(x: KerasTensor, policy: keras.DTypePolicy) -> KerasTensor:
            hidden = x.shape[-1]
            length = pooled_dim or convolved_length(hidden, max(_KERNEL_SIZES))
            signal = keras.layers.Reshape((hidden, 1), dtype=policy)(x)
            maps = []
            for size in _KERNEL_SIZES:
                convolution = keras.layers.Conv1D(
                    1, min(size, hidden), strides=STRIDE, activation="tanh", dtype=policy
                )
                maps.append(AdaptiveMaxPooling(length, dtype=policy)(convolution(signal)))
            joined = keras.layers.Concatenate(axis=1, dtype=policy)(maps)
            return keras.layers.Flatten(dtype=policy)(joined)

        options = {
            "pooled_dim": pooled_dim,
            "standardize": standardize,
            "input_dropout": input_dropout,
        }
        super().__init__(spec, body, options, "last", **kwargs)
