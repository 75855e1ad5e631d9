"""Moving a checkpoint's weights through KerasNLP into an `Encoder`."""

import functools
import gc
from typing import Any, NamedTuple

import numpy as np

from cnntrans_tf.backbone.checkpoint import Checkpoint
from cnntrans_tf.backbone.encoder import Encoder
from cnntrans_tf.errors import InputError


class Weights(NamedTuple):
    """Float32 arrays, in the order of an `Encoder`'s own."""

    embeddings: list[np.ndarray]
    blocks: list[list[np.ndarray]]


def load_encoder(checkpoint: Checkpoint, dtype: str = "float32") -> Encoder:
    """An `Encoder` with the checkpoint's weights, under the Keras dtype policy `dtype`."""
    weights = _read(checkpoint)
    encoder = Encoder(checkpoint.architecture, dtype=dtype, name="encoder")
    _assign(encoder, weights)
    return encoder


def load_for_tuning(encoder: Encoder, checkpoint: Checkpoint) -> None:
    """Gives a copy for tuning its pretrained weights. They are kept for the next copy."""
    _assign(encoder, _read_once(checkpoint))


def _assign(encoder: Encoder, weights: Weights) -> None:
    if not encoder.first:
        tables = [encoder.token_embedding, encoder.position_embedding, encoder.segment_embedding]
        for weight, value in zip([*tables, *encoder.norm.weights], weights.embeddings, strict=True):
            weight.assign(value)
    scale = np.ones((3, encoder.architecture.hidden_dim), np.float32)
    if encoder.dropout is None:
        scale[0] = encoder.architecture.query_scale
    for block, values in zip(encoder.blocks, weights.blocks[encoder.first :], strict=True):
        block.set_weights([values[0] * scale.ravel(), values[1] * scale.ravel(), *values[2:]])


def _read(checkpoint: Checkpoint) -> Weights:
    import keras_hub

    try:
        source = keras_hub.models.BertBackbone.from_preset(str(checkpoint.folder), dtype="float32")
    except Exception as error:  # safetensors, HDF5 and Keras each raise their own.
        raise InputError(
            f"Cannot load the weights of the backbone {checkpoint.name!r}: {error}\n"
            f"Replace the files in {checkpoint.folder}, or choose another backbone."
        ) from error
    embeddings = [
        *source.token_embedding.get_weights(),
        *source.position_embedding.get_weights(),
        *source.segment_embedding.get_weights(),
        *source.embeddings_layer_norm.get_weights(),
    ]
    weights = Weights(embeddings, [_block(layer) for layer in source.transformer_layers])
    # Keras models hold reference cycles, which would keep a second copy of the weights alive.
    del source
    gc.collect()
    return weights


_read_once = functools.lru_cache(maxsize=1)(_read)


def _block(layer: Any) -> list[np.ndarray]:
    attention = layer._self_attention_layer
    parts = (attention.query_dense, attention.key_dense, attention.value_dense)
    kernels, biases = zip(*(dense.get_weights() for dense in parts), strict=True)
    hidden = len(kernels[0])
    kernel, bias = attention.output_dense.get_weights()
    return [
        np.stack(kernels, axis=1).reshape(hidden, -1),
        np.ravel(biases),
        kernel.reshape(-1, hidden),
        bias,
        *layer._self_attention_layer_norm.get_weights(),
        *layer._feedforward_intermediate_dense.get_weights(),
        *layer._feedforward_output_dense.get_weights(),
        *layer._feedforward_layer_norm.get_weights(),
    ]
