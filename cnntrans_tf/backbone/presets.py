"""KerasNLP's part: finding its presets, and reading any checkpoint's weights."""

import gc
from pathlib import Path

import kagglehub
import keras
import keras_hub
import numpy as np

from cnntrans_tf.backbone.checkpoint import Checkpoint
from cnntrans_tf.backbone.converted import EMBEDDING_WEIGHTS, Arrays, block_weights
from cnntrans_tf.backbone.hub import weight_files
from cnntrans_tf.errors import InputError


def download_preset(name: str) -> Path:
    presets = keras_hub.models.BertBackbone.presets
    if name not in presets:
        raise InputError(
            f"The backbone {name!r} is neither a folder nor one of KerasHub's BERT presets: "
            f"{', '.join(presets)}."
        )
    return Path(kagglehub.model_download(presets[name]["kaggle_handle"].removeprefix("kaggle://")))


def convert(checkpoint: Checkpoint) -> Arrays:
    """Float32 arrays with names such as `embeddings/ids` and `3/qkv/kernel`."""
    kind = getattr(keras_hub.models, checkpoint.family.keras_class)
    try:
        with keras.device("cpu"):  # Only the values are wanted.
            source = kind.from_preset(str(checkpoint.folder), dtype="float32")
    except Exception as error:  # safetensors, HDF5 and Keras each raise their own.
        raise InputError(
            f"Cannot load the weights of the backbone {checkpoint.name!r}: {error}\n"
            f"Replace the files in {checkpoint.folder}, or choose another backbone."
        ) from error
    embeddings = [
        *source.token_embedding.get_weights(),
        *checkpoint.family.positions_and_segments(source, weight_files(checkpoint.folder)),
        *source.embeddings_layer_norm.get_weights(),
    ]
    weights = dict(zip(EMBEDDING_WEIGHTS, embeddings, strict=True))
    for number, values in enumerate(map(_block, source.transformer_layers)):
        weights.update(zip(block_weights(number), values, strict=True))
    # Keras models hold reference cycles, which would keep a second copy of the weights alive.
    del source
    gc.collect()
    return weights


def _block(layer: keras_hub.layers.TransformerEncoder) -> list[np.ndarray]:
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
