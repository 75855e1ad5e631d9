"""Moving a checkpoint's weights through KerasNLP into an `Encoder`."""

import gc
from typing import Any

import keras_hub
import numpy as np

from cnntrans_tf.backbone.checkpoint import Checkpoint
from cnntrans_tf.backbone.encoder import Block, Encoder
from cnntrans_tf.errors import InputError


def load_encoder(checkpoint: Checkpoint, dtype: str = "float32") -> Encoder:
    """An `Encoder` with the checkpoint's weights, under the Keras dtype policy `dtype`."""
    try:
        source = keras_hub.models.BertBackbone.from_preset(str(checkpoint.folder), dtype="float32")
    except Exception as error:  # safetensors, HDF5 and Keras each raise their own.
        raise InputError(
            f"Cannot load the weights of the backbone {checkpoint.name!r}: {error}\n"
            f"Replace the files in {checkpoint.folder}, or choose another backbone."
        ) from error
    encoder = Encoder(checkpoint.architecture, dtype=dtype, name="encoder")
    encoder.token_embedding.assign(source.token_embedding.embeddings)
    encoder.position_embedding.assign(source.position_embedding.position_embeddings)
    encoder.segment_embedding.assign(source.segment_embedding.embeddings)
    encoder.norm.set_weights(source.embeddings_layer_norm.get_weights())
    for block, layer in zip(encoder.blocks, source.transformer_layers, strict=True):
        _fill(block, layer)
    # Keras models hold reference cycles, which would keep a second copy of the weights alive.
    del source, layer
    gc.collect()
    return encoder


def _fill(block: Block, layer: Any) -> None:
    attention = layer._self_attention_layer
    query, key, value = (
        dense.get_weights()
        for dense in (attention.query_dense, attention.key_dense, attention.value_dense)
    )
    hidden, _, head_size = query[0].shape
    query = [array * head_size**-0.5 for array in query]
    kernels, biases = zip(query, key, value, strict=True)
    block.qkv.set_weights([np.stack(kernels, axis=1).reshape(hidden, -1), np.ravel(biases)])
    kernel, bias = attention.output_dense.get_weights()
    block.project.set_weights([kernel.reshape(-1, hidden), bias])
    block.attention_norm.set_weights(layer._self_attention_layer_norm.get_weights())
    block.expand.set_weights(layer._feedforward_intermediate_dense.get_weights())
    block.contract.set_weights(layer._feedforward_output_dense.get_weights())
    block.output_norm.set_weights(layer._feedforward_layer_norm.get_weights())
