"""The second layer of CNN-Trans-Enc."""

from typing import Any

import keras
from keras import KerasTensor, ops

from cnntrans_tf.layers import sizes
from cnntrans_tf.layers.encoder_layer import EncoderLayer
from cnntrans_tf.layers.sizes import Config, Shape


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class SecondEncoderLayer(EncoderLayer):
    """An encoder layer that reduces the stack to one vector, with no residual around attention.

        Y = LayerNorm(flatten(MultiHead(X Wq, X Wk, X Wv)) Wo)
        output = LayerNorm(Y + relu(Y W1 + b1) W2 + b2)

    The shape goes from `[batch, layers, hidden]` to `[batch, output_dim]`.

    Args:
        output_dim: The paper's `outdim`. By default 320 for a hidden size of 768.
        model_dim: The paper's `d_m`. By default 380 for a hidden size of 768.
        num_heads: By default 20 for a hidden size of 768.
        feed_forward_dim: By default `output_dim`.
        dropout: Dropout on the attention's and the feed-forward's output. The paper has none.
        initialization: The paper's `xavier`, or `identity` to start with no feed-forward and
            with each of the stack's layers attending mostly to itself.
    """

    def __init__(self, output_dim: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.output_dim = output_dim

    def build(self, input_shape: Shape) -> None:
        layers, hidden = sizes.stack_shape(input_shape, "SecondEncoderLayer")
        width = self._build_attention(layers, hidden, sizes.KERNEL_SIZE)
        self._build_linear_maps(hidden, width)
        if self.initialization == "identity":
            # With K equal to Q, a layer is its own best match. Attention then keeps the layers
            # apart, and the projection can weigh each one on its own. JAX needs true copies.
            self.maps[1].kernel.assign(ops.copy(self.maps[0].kernel))
            self.attention.kernels[1].assign(ops.copy(self.attention.kernels[0]))
        self._build_output(
            layers * width, self.compute_output_shape(input_shape)[1], residual=False
        )

    def call(self, inputs: KerasTensor, training: bool = False) -> KerasTensor:
        _, layers, hidden = inputs.shape
        x = ops.reshape(inputs, [-1, hidden])
        x = self.attention([linear(x) for linear in self.maps])
        x = self.projection(ops.reshape(x, [-1, layers * self.attention.model_dim]))
        return self._feed_forward(self.drop(x, training=training), training)

    def compute_output_shape(self, input_shape: Shape) -> tuple[int | None, int]:
        _, hidden = sizes.stack_shape(input_shape, "SecondEncoderLayer")
        width = sizes.default_output_dim(hidden) if self.output_dim is None else self.output_dim
        return input_shape[0], width

    def get_config(self) -> Config:
        return {**super().get_config(), "output_dim": self.output_dim}
