"""The one BERT forward pass, shared by extraction, prediction and export."""

import dataclasses
from typing import Any

import keras
import tensorflow as tf

from cnntrans_tf.backbone.checkpoint import Architecture
from cnntrans_tf.backbone.packing import Packing


class Norm(keras.layers.Layer):
    """Layer normalisation of `[tokens, hidden]`, in float32 at every precision."""

    def __init__(self, hidden_dim: int, epsilon: float, **kwargs: Any) -> None:
        super().__init__(dtype="float32", **kwargs)
        self.epsilon = epsilon
        self.gamma = self.add_weight(shape=(hidden_dim,), initializer="ones", name="gamma")
        self.beta = self.add_weight(shape=(hidden_dim,), initializer="zeros", name="beta")
        self.built = True

    def call(self, x: tf.Tensor) -> tf.Tensor:
        x -= tf.reduce_mean(x, axis=-1, keepdims=True)
        x *= tf.math.rsqrt(tf.reduce_mean(tf.square(x), axis=-1, keepdims=True) + self.epsilon)
        return tf.nn.bias_add(x * self.gamma.value, self.beta.value)


class Linear(keras.layers.Layer):
    """A product and a bias, as the two ops that TensorFlow fuses with a following GELU."""

    def __init__(self, input_dim: int, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.kernel = self.add_weight(shape=(input_dim, units), initializer="zeros", name="kernel")
        self.bias = self.add_weight(shape=(units,), initializer="zeros", name="bias")
        self.built = True

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return tf.nn.bias_add(tf.matmul(inputs, self.kernel.value), self.bias.value)


class Block(keras.layers.Layer):
    """One post-norm BERT layer. `qkv` is Q, K and V side by side, with Q already scaled.

    Its input and output are float32 at every precision, so that rounding does not build up along
    the residual path. Each `Linear` casts its own input.
    """

    def __init__(self, architecture: Architecture, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        hidden, wide = architecture.hidden_dim, architecture.intermediate_dim
        self.activation = architecture.activation
        self.qkv = Linear(hidden, 3 * hidden, dtype=self.dtype_policy, name="qkv")
        self.project = Linear(hidden, hidden, dtype=self.dtype_policy, name="project")
        self.attention_norm = Norm(hidden, architecture.epsilon, name="attention_norm")
        self.expand = Linear(hidden, wide, dtype=self.dtype_policy, name="expand")
        self.contract = Linear(wide, hidden, dtype=self.dtype_policy, name="contract")
        self.output_norm = Norm(hidden, architecture.epsilon, name="output_norm")
        self.built = True

    def call(self, x: tf.Tensor, *, packing: Packing) -> tf.Tensor:
        query, key, value = packing.split_heads(self.qkv(x))
        weights = tf.nn.softmax(tf.matmul(query, key, transpose_b=True) + packing.attention_bias)
        attended = self.project(packing.merge_heads(tf.matmul(weights, value)))
        x = self.attention_norm(tf.cast(attended, tf.float32) + x)
        wide = tf.nn.gelu(self.expand(x), approximate=self.activation == "gelu_tanh")
        return self.output_norm(tf.cast(self.contract(wide), tf.float32) + x)


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class Encoder(keras.layers.Layer):
    """A trainable BERT on packed rows. `load_encoder` fills it from a checkpoint.

    Inputs: `lengths` `[rows]`, with `ids` and `segments` `[tokens]` if `start` is 0, or else with
    `states` `[tokens, hidden]` from the layer below `start`.

    Outputs: `cls` and `mean`, float32 `[rows, layers, hidden]` for the layers `start:stop`, and
    `states` `[tokens, hidden]` from the last of them.

    A pure `bfloat16` or `float16` policy also stores the matrices in that type, which saves a
    cast in every call. Train under `float32` or a mixed policy.
    """

    def __init__(self, architecture: Architecture | dict[str, Any], **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        if isinstance(architecture, dict):
            architecture = Architecture(**architecture)
        self.architecture = architecture
        self.token_embedding = self._table("token_embedding", architecture.vocabulary_size)
        self.position_embedding = self._table("positions", architecture.max_sequence_length)
        self.segment_embedding = self._table("segment_embedding", architecture.num_segments)
        self.norm = Norm(architecture.hidden_dim, architecture.epsilon, name="embedding_norm")
        self.blocks = [
            Block(architecture, dtype=self.dtype_policy, name=f"block_{index}")
            for index in range(architecture.num_layers)
        ]
        self.built = True

    def _table(self, name: str, rows: int) -> keras.Variable:
        shape = (rows, self.architecture.hidden_dim)
        return self.add_weight(
            shape=shape, initializer="zeros", dtype="float32", autocast=False, name=name
        )

    def call(
        self, inputs: dict[str, tf.Tensor], start: int = 0, stop: int | None = None
    ) -> dict[str, tf.Tensor]:
        packing = Packing(inputs["lengths"], self.architecture.num_heads, self.compute_dtype)
        x = tf.cast(inputs["states"], tf.float32) if start else self._embed(inputs, packing)
        cls, mean = [], []
        for block in self.blocks[start:stop]:
            x = block(x, packing=packing)
            cls.append(packing.first(x))
            mean.append(packing.mean(x))
        return {"cls": tf.stack(cls, axis=1), "mean": tf.stack(mean, axis=1), "states": x}

    def _embed(self, inputs: dict[str, tf.Tensor], packing: Packing) -> tf.Tensor:
        x = (
            tf.gather(self.token_embedding.value, inputs["ids"])
            + tf.gather(self.segment_embedding.value, inputs["segments"])
            + tf.gather(self.position_embedding.value, packing.positions)
        )
        return self.norm(x)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "architecture": dataclasses.asdict(self.architecture)}
