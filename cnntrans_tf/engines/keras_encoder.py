"""The backbone as a Keras layer, for TensorFlow's engine, fine-tuning and the SavedModel."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from cnntrans_tf.backbone.architecture import Architecture
from cnntrans_tf.backbone.checkpoint import Checkpoint
from cnntrans_tf.backbone.families import FAMILIES
from cnntrans_tf.backbone.feature_names import DEFAULT_FEATURES
from cnntrans_tf.backbone.files import Json
from cnntrans_tf.backbone.weights import (
    EMBEDDING_WEIGHTS,
    RELATIVE_BIAS,
    Weights,
    block_weights,
    distance_weights,
)
from cnntrans_tf.engines.packing import Packing
from cnntrans_tf.runtime.cpu import runs_onednn

_FOLDED_GELU = ("gelu", "float32")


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

    def __init__(self, input_dim: int, units: int, transposed: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.transposed = transposed
        shape = (units, input_dim) if transposed else (input_dim, units)
        self.kernel = self.add_weight(shape=shape, initializer="zeros", name="kernel")
        self.bias = self.add_weight(shape=(units,), initializer="zeros", name="bias")
        self.built = True

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        product = tf.matmul(inputs, self.kernel.value, transpose_b=self.transposed)
        return tf.nn.bias_add(product, self.bias.value)


class Distances(keras.layers.Layer):
    """DeBERTa's scores of each query with its distance to a key, and of each key with that."""

    def __init__(self, architecture: Architecture, **kwargs: Any) -> None:
        super().__init__(trainable=False, **kwargs)
        heads = architecture.num_heads
        shape = (heads, 2 * architecture.position_buckets, architecture.hidden_dim // heads)
        self.architecture = architecture
        self.queries = self.add_weight(shape, "zeros", trainable=False, name="queries")
        self.keys = self.add_weight(shape, "zeros", trainable=False, name="keys")
        self.built = True

    def call(self, query: tf.Tensor, key: tf.Tensor) -> tf.Tensor:
        """From `[rows, heads, length, head size]`, of which the `query` is scaled already."""
        sizes = self.architecture
        length = tf.shape(key)[2]
        offsets = tf.range(1 - length, length + 1)
        ahead, behind = (
            tf.gather(sizes.distance_rows(), sizes.max_sequence_length + each)
            for each in (offsets, -offsets)
        )
        keys = tf.gather(self.keys.value, ahead, axis=1)
        queries = tf.gather(self.queries.value, behind, axis=1) * sizes.query_scale
        of_keys = tf.transpose(_by_token(key, queries), [0, 1, 3, 2])
        return _by_token(query, keys) + of_keys


def _by_token(vectors: tf.Tensor, by_offset: tf.Tensor) -> tf.Tensor:
    """Each vector's product with the offset of every token from it.

    `by_offset` runs from `1 - length` to `length`. Reading the products in lines that are one
    shorter shifts each by one more, with no gather.
    """
    rows, heads, length, _ = tf.unstack(tf.shape(vectors))
    products = tf.matmul(vectors, by_offset, transpose_b=True)
    flat = tf.reshape(products, [rows, heads, 2 * length * length])[:, :, length - 1 : -1]
    return tf.reshape(flat, [rows, heads, length, 2 * length - 1])[..., :length]


class Block(keras.layers.Layer):
    """The weights of one layer, which its family's `block` is run on.

    Its input and output are float32 at every precision, so that rounding does not build up along
    the residual path. Each `Linear` casts its own input.
    """

    def __init__(
        self,
        architecture: Architecture,
        dropout: float | None,
        transposed: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(autocast=False, **kwargs)
        hidden = architecture.hidden_dim
        wide = architecture.intermediate_dim
        self.family = architecture.family
        self.activation = architecture.activation
        self.query_scale = None if dropout is None else architecture.query_scale
        # In 16 bits the sum in that form would lose digits, and oneDNN fuses the stock one.
        can_fold = (self.activation, self.compute_dtype) == _FOLDED_GELU and not runs_onednn()
        self.folded_gelu = dropout is None and can_fold
        self.folded_scale = architecture.query_scale if dropout is None else 1.0
        self.drop = keras.layers.Dropout(dropout, autocast=False) if dropout else None
        linear = functools.partial(Linear, transposed=transposed, dtype=self.dtype_policy)
        self.qkv = linear(hidden, 3 * hidden, name="qkv")
        self.project = linear(hidden, hidden, name="project")
        self.attention_norm = Norm(hidden, architecture.epsilon, name="attention_norm")
        self.expand = linear(hidden, wide, name="expand")
        self.contract = linear(wide, hidden, name="contract")
        self.output_norm = Norm(hidden, architecture.epsilon, name="output_norm")
        self.distances = None
        if architecture.position_buckets:
            self.distances = Distances(architecture, dtype=self.dtype_policy, name="distances")
        self.built = True

    def folded_factors(self) -> dict[str, np.ndarray]:
        """What a checkpoint's weights are multiplied by, so that `call` can leave that out."""
        query = np.repeat([self.folded_scale, 1, 1], self.project.bias.shape[0])
        factors = {"qkv/kernel": query, "qkv/bias": query}
        if self.folded_gelu:
            for name in ("expand/kernel", "expand/bias", "contract/kernel"):
                factors[name] = np.sqrt(0.5)
        return {name: factor.astype(np.float32) for name, factor in factors.items()}

    def call(
        self, x: tf.Tensor, *, packing: Packing, training: bool = False, cls_only: bool = False
    ) -> tf.Tensor:
        """With `cls_only`, the result is `[rows, hidden]`: each row's first token alone."""

        return FAMILIES[self.family].block(_KerasOps(self, packing, training, cls_only), x)


@dataclasses.dataclass(frozen=True)
class _KerasOps:
    """`BlockOps` for one call of a `Block`."""

    block: Block
    packing: Packing
    training: bool
    cls_only: bool

    def attention(self, name: str, x: tf.Tensor) -> tf.Tensor:
        query, key, value = self.packing.split_heads(self.linear(name, x))
        bias = self.packing.attention_bias
        if self.block.query_scale:
            query *= self.block.query_scale
        if self.block.distances:
            bias += self.block.distances(query, key)
        if self.cls_only:
            query = query[:, :, :1]
            bias = bias[:, :, :1]
        weights = tf.nn.softmax(tf.matmul(query, key, transpose_b=True) + bias)
        heads = tf.matmul(self._drop(weights), value)
        if self.cls_only:
            return tf.reshape(heads, [-1, x.shape[-1]])
        return self.packing.merge_heads(heads)

    def queried(self, x: tf.Tensor) -> tf.Tensor:
        return self.packing.pool("cls", x) if self.cls_only else x

    def linear(self, name: str, x: tf.Tensor) -> tf.Tensor:
        return getattr(self.block, name)(x)

    def activation(self, x: tf.Tensor) -> tf.Tensor:
        if self.block.folded_gelu:  # gelu(x) = y (1 + erf y) / sqrt 2, where y = x / sqrt 2.
            return x * (tf.math.erf(x) + 1)
        return tf.nn.gelu(x, approximate=self.block.activation == "gelu_tanh")

    def add_and_norm(self, name: str, x: tf.Tensor, residual: tf.Tensor) -> tf.Tensor:
        return getattr(self.block, name)(tf.cast(self._drop(x), tf.float32) + residual)

    def _drop(self, x: tf.Tensor) -> tf.Tensor:
        return self.block.drop(x, training=True) if self.block.drop and self.training else x


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class Encoder(keras.layers.Layer):
    """A trainable BERT on packed rows. `load_encoder` fills it from a checkpoint.

    Inputs: `lengths` `[rows]`, with `ids` and `segments` `[tokens]` if `start` is 0, or else with
    `states` `[tokens, hidden]` from the layer below `start`.

    Outputs: each of `stacks`, float32 `[rows, layers, hidden]` for the layers `start:stop`, and
    `states`, a list with `[tokens, hidden]` from each of those layers. With `cls_only`, the last
    layer computes only its [CLS] vector, and its other outputs are not to be read.

    A pure `bfloat16` or `float16` policy also stores the matrices in that type, which saves a
    cast in every call. Train under `float32` or a mixed policy.

    Args:
        architecture: The checkpoint's sizes.
        first: Holds only the layers from this one up, and then no embeddings.
        dropout: A rate makes a copy for tuning. Without one, constant factors are folded into the
            weights, which is faster but would multiply their learning rate.
        transposed: Holds each matrix as `[outputs, inputs]`, which some CPUs multiply faster.
    """

    def __init__(
        self,
        architecture: Architecture | Json,
        first: int = 0,
        dropout: float | None = None,
        transposed: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(autocast=False, **kwargs)
        if isinstance(architecture, dict):
            architecture = Architecture(**architecture)
        self.architecture = architecture
        self.first = first
        self.dropout = dropout
        self.transposed = transposed
        if not first:
            self.token_embedding = self._table("token_embedding", architecture.vocabulary_size)
            self.position_embedding = self._table("positions", architecture.max_sequence_length)
            self.segment_embedding = self._table("segment_embedding", architecture.num_segments)
            self.norm = Norm(architecture.hidden_dim, architecture.epsilon, name="embedding_norm")
            self.drop = keras.layers.Dropout(dropout, autocast=False) if dropout else None
        if architecture.relative_buckets:
            shape = architecture.relative_buckets, architecture.num_heads
            self.relative_bias = self._table("relative_bias", *shape)
        self.blocks = [
            Block(architecture, dropout, transposed, dtype=self.dtype_policy, name=f"block_{index}")
            for index in range(first, architecture.num_layers)
        ]
        self.built = True

    def _table(self, name: str, rows: int, width: int | None = None) -> keras.Variable:
        shape = (rows, width or self.architecture.hidden_dim)
        return self.add_weight(
            shape=shape, initializer="zeros", dtype="float32", autocast=False, name=name
        )

    def call(
        self,
        inputs: dict[str, tf.Tensor],
        start: int | None = None,
        stop: int | None = None,
        stacks: Sequence[str] = DEFAULT_FEATURES,
        training: bool = False,
        cls_only: bool = False,
    ) -> dict[str, tf.Tensor]:
        start = self.first if start is None else start
        stop = self.architecture.num_layers if stop is None else stop
        sizes = self.architecture
        relative = self.relative_bias.value if sizes.relative_buckets else None
        packing = Packing(inputs["lengths"], sizes.num_heads, self.compute_dtype, relative)
        x = tf.cast(inputs["states"], tf.float32) if start else self._embed(inputs, packing)
        if training and not start and self.drop:
            x = self.drop(x, training=True)
        states = []
        pooled: dict[str, list[tf.Tensor]] = {kind: [] for kind in stacks}
        for layer in range(start, stop):
            pruned = cls_only and layer == stop - 1
            block = self.blocks[layer - self.first]
            x = block(x, packing=packing, training=training, cls_only=pruned)
            states.append(x)
            for kind, vectors in pooled.items():
                vectors.append(x if pruned else packing.pool(kind, x, inputs.get("segments")))
        return {"states": states, **{kind: tf.stack(v, axis=1) for kind, v in pooled.items()}}

    def _embed(self, inputs: dict[str, tf.Tensor], packing: Packing) -> tf.Tensor:
        x = (
            tf.gather(self.token_embedding.value, inputs["ids"])
            + tf.gather(self.segment_embedding.value, inputs["segments"])
            + tf.gather(self.position_embedding.value, packing.positions)
        )
        return self.norm(x)

    def get_config(self) -> Json:
        own = {
            "architecture": vars(self.architecture),
            "first": self.first,
            "dropout": self.dropout,
            "transposed": self.transposed,
        }
        return {**super().get_config(), **own}


def load_encoder(
    checkpoint: Checkpoint, dtype: str = "float32", transposed: bool = False
) -> Encoder:
    """An `Encoder` with the checkpoint's weights, under the Keras dtype policy `dtype`."""
    weights = checkpoint.read_weights(for_keras=True)
    encoder = Encoder(checkpoint.architecture, transposed=transposed, dtype=dtype, name="encoder")
    _assign(encoder, weights)
    return encoder


def load_for_tuning(encoder: Encoder, checkpoint: Checkpoint) -> None:
    """Gives a copy for tuning its pretrained weights. They are kept for the next copy."""
    _assign(encoder, _read_once(checkpoint))


@functools.lru_cache(maxsize=1)
def _read_once(checkpoint: Checkpoint) -> Weights:
    return checkpoint.read_weights(for_keras=True)


def _assign(encoder: Encoder, weights: Weights) -> None:
    if encoder.architecture.relative_buckets:
        encoder.relative_bias.assign(weights[RELATIVE_BIAS])
    if not encoder.first:
        tables = [encoder.token_embedding, encoder.position_embedding, encoder.segment_embedding]
        for weight, name in zip([*tables, *encoder.norm.weights], EMBEDDING_WEIGHTS, strict=True):
            weight.assign(weights[name])
    for number, block in enumerate(encoder.blocks, encoder.first):
        factors = {f"{number}/{name}": factor for name, factor in block.folded_factors().items()}
        names = block_weights(number) + (distance_weights(number) if block.distances else [])
        for weight, name in zip(block.weights, names, strict=True):
            value = weights[name] * factors[name] if name in factors else weights[name]
            weight.assign(tf.transpose(value) if encoder.transposed and value.ndim == 2 else value)
