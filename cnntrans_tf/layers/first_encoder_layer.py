"""The first layer of CNN-Trans-Enc."""

from typing import Any

import keras
from keras import KerasTensor, ops

from cnntrans_tf.errors import check_choice
from cnntrans_tf.layers import sizes
from cnntrans_tf.layers.cnn_cls import CNNCLS
from cnntrans_tf.layers.encoder_layer import EncoderLayer
from cnntrans_tf.layers.sizes import Config, Shape


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class FirstEncoderLayer(EncoderLayer):
    """An encoder layer whose Q, K and V come from three CNN[CLS] modules.

        Y = LayerNorm(X + MultiHead(Q, K, V) Wo)
        output = LayerNorm(Y + relu(Y W1 + b1) W2 + b2)

    The input and the output are `[batch, layers, hidden]`.

    Args:
        qkv: `cnn`, or `linear` for the plain maps of Trans-Enc.
        kernel_size: The CNN[CLS] modules' kernel size.
        cnn_dropout: The CNN[CLS] modules' dropout.
        model_dim: The paper's `d_m`. By default 380 for a hidden size of 768.
        num_heads: By default 20 for a hidden size of 768.
        feed_forward_dim: By default the hidden size.
        dropout: Dropout on the attention's and the feed-forward's output. The paper has none.
        initialization: The paper's `xavier`, or `identity` to start as a plain normalisation.
    """

    def __init__(
        self,
        qkv: str = "cnn",
        kernel_size: int = sizes.KERNEL_SIZE,
        cnn_dropout: float = 0.3,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_choice("qkv", qkv, ("cnn", "linear"))
        self.qkv = qkv
        self.kernel_size = kernel_size
        self.cnn_dropout = cnn_dropout

    def build(self, input_shape: Shape) -> None:
        layers, hidden = sizes.stack_shape(input_shape, "FirstEncoderLayer")
        width = self._build_attention(layers, hidden, self.kernel_size)
        if self.qkv == "linear":
            self._build_linear_maps(hidden, width)
        else:
            policy = self.dtype_policy
            self.maps = [
                CNNCLS(width, None, self.kernel_size, self.cnn_dropout, dtype=policy, name=name)
                for name in ("query", "key", "value")
            ]
            for module in self.maps:
                module.build(input_shape)
        self._build_output(width, hidden, residual=True)

    def call(self, inputs: KerasTensor, training: bool = False) -> KerasTensor:
        _, layers, hidden = inputs.shape
        x = ops.reshape(inputs, [-1, hidden])
        if self.qkv == "linear":
            qkv = [linear(x) for linear in self.maps]
        else:
            maps = CNNCLS.call_together(self.maps, inputs, training)
            qkv = [ops.reshape(part, [-1, self.attention.model_dim]) for part in maps]
        x += self.drop(self.projection(self.attention(qkv)), training=training)
        return ops.reshape(self._feed_forward(x, training), [-1, layers, hidden])

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def get_config(self) -> Config:
        names = ("qkv", "kernel_size", "cnn_dropout")
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}
