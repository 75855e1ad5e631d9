"""Giving an `Encoder` a checkpoint's weights."""

import functools

import numpy as np
import tensorflow as tf

import cnntrans_tf as ct
from cnntrans_tf.backbone import tensors
from cnntrans_tf.backbone.checkpoint import Checkpoint
from cnntrans_tf.backbone.converted import (
    EMBEDDING_WEIGHTS,
    RELATIVE_BIAS,
    Arrays,
    block_weights,
    converted,
)
from cnntrans_tf.backbone.encoder import Encoder
from cnntrans_tf.errors import InputError


def load_encoder(
    checkpoint: Checkpoint, dtype: str = "float32", transposed: bool = False
) -> Encoder:
    """An `Encoder` with the checkpoint's weights, under the Keras dtype policy `dtype`."""
    weights = read_weights(checkpoint)
    encoder = Encoder(checkpoint.architecture, transposed=transposed, dtype=dtype, name="encoder")
    _assign(encoder, weights)
    return encoder


def load_for_tuning(encoder: Encoder, checkpoint: Checkpoint) -> None:
    """Gives a copy for tuning its pretrained weights. They are kept for the next copy."""
    _assign(encoder, _read_once(checkpoint))


def read_weights(checkpoint: Checkpoint) -> dict[str, np.ndarray]:
    return converted(checkpoint, "float32", _convert)


_read_once = functools.lru_cache(maxsize=1)(read_weights)


def _convert(checkpoint: Checkpoint) -> Arrays:
    # KerasNLP takes seconds to load, and is needed only the first time.
    reader = ct.backbone.presets if checkpoint.family.name == "bert" else tensors
    try:
        weights = reader.convert(checkpoint)
    except Exception as error:  # safetensors, HDF5 and Keras each raise their own.
        raise InputError(
            f"Cannot load the weights of the backbone {checkpoint.name!r}: {error}\n"
            f"Check that the files in {checkpoint.folder} are whole and match its config.json."
        ) from error
    # Our segment 1 is always a pair's second text. It gets the row that the tokeniser asks for.
    table, rows = weights["embeddings/segments"], np.arange(checkpoint.architecture.num_segments)
    rows[1:2] = checkpoint.vocabulary.rules.template.second_segment
    return weights | {"embeddings/segments": table[np.minimum(rows, len(table) - 1)]}


def _assign(encoder: Encoder, weights: Arrays) -> None:
    if encoder.architecture.relative_buckets:
        encoder.relative_bias.assign(weights[RELATIVE_BIAS])
    if not encoder.first:
        tables = [encoder.token_embedding, encoder.position_embedding, encoder.segment_embedding]
        for weight, name in zip([*tables, *encoder.norm.weights], EMBEDDING_WEIGHTS, strict=True):
            weight.assign(weights[name])
    for number, block in enumerate(encoder.blocks, encoder.first):
        factors = {f"{number}/{name}": factor for name, factor in block.folded_factors().items()}
        for weight, name in zip(block.weights, block_weights(number), strict=True):
            value = weights[name] * factors[name] if name in factors else weights[name]
            weight.assign(tf.transpose(value) if encoder.transposed else value)
