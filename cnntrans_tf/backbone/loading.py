"""Moving a checkpoint's weights through KerasNLP into an `Encoder`."""

import functools
import gc
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import safetensors

from cnntrans_tf.backbone.checkpoint import Checkpoint, weight_files
from cnntrans_tf.backbone.converted import Arrays, converted
from cnntrans_tf.backbone.encoder import Encoder
from cnntrans_tf.errors import InputError

_CLASSES = {
    "bert": "BertBackbone",
    "distilbert": "DistilBertBackbone",
    "roberta": "RobertaBackbone",
}
_EMBEDDINGS = ("ids", "positions", "segments", "norm/gamma", "norm/beta")
# In the order of a `Block`'s weights.
_BLOCK = [
    f"{layer}/{weight}"
    for layer in ("qkv", "project", "attention_norm", "expand", "contract", "output_norm")
    for weight in (("gamma", "beta") if layer.endswith("norm") else ("kernel", "bias"))
]


def load_encoder(checkpoint: Checkpoint, dtype: str = "float32") -> Encoder:
    """An `Encoder` with the checkpoint's weights, under the Keras dtype policy `dtype`."""
    weights = read_weights(checkpoint)
    encoder = Encoder(checkpoint.architecture, dtype=dtype, name="encoder")
    _assign(encoder, weights)
    return encoder


def load_for_tuning(encoder: Encoder, checkpoint: Checkpoint) -> None:
    """Gives a copy for tuning its pretrained weights. They are kept for the next copy."""
    _assign(encoder, _read_once(checkpoint))


def read_weights(checkpoint: Checkpoint) -> dict[str, np.ndarray]:
    """Float32 arrays with names such as `embeddings/ids` and `3/qkv/kernel`."""
    wanted = within(checkpoint.architecture.num_layers)
    return converted(checkpoint, "float32", lambda: _convert(checkpoint), wanted)


def within(layers: int) -> Callable[[str], bool]:
    """Tells whether a weight's name is of the embeddings or of the first `layers`."""
    return lambda name: name.startswith("embeddings/") or int(name.partition("/")[0]) < layers


def _assign(encoder: Encoder, weights: Arrays) -> None:
    if not encoder.first:
        tables = [encoder.token_embedding, encoder.position_embedding, encoder.segment_embedding]
        for weight, name in zip([*tables, *encoder.norm.weights], _EMBEDDINGS, strict=True):
            weight.assign(weights[f"embeddings/{name}"])
    for number, block in enumerate(encoder.blocks, encoder.first):
        factors = block.folded_factors()
        for weight, name in zip(block.weights, _BLOCK, strict=True):
            value = weights[f"{number}/{name}"]
            weight.assign(value * factors[name] if name in factors else value)


def _convert(checkpoint: Checkpoint) -> Arrays:
    import keras_hub

    kind = getattr(keras_hub.models, _CLASSES[checkpoint.family])
    try:
        with keras.device("cpu"):  # Only the values are wanted.
            source = kind.from_preset(str(checkpoint.folder), dtype="float32")
    except Exception as error:  # safetensors, HDF5 and Keras each raise their own.
        raise InputError(
            f"Cannot load the weights of the backbone {checkpoint.name!r}: {error}\n"
            f"Replace the files in {checkpoint.folder}, or choose another backbone."
        ) from error
    if checkpoint.family == "bert":
        positions, segments = source.position_embedding, source.segment_embedding.get_weights()[0]
    else:
        positions, segments = source.embeddings.position_embedding, _only_segment(checkpoint)
    embeddings = [
        *source.token_embedding.get_weights(),
        *positions.get_weights(),
        segments,
        *source.embeddings_layer_norm.get_weights(),
    ]
    weights = {f"embeddings/{n}": value for n, value in zip(_EMBEDDINGS, embeddings, strict=True)}
    for number, values in enumerate(map(_block, source.transformer_layers)):
        weights |= {f"{number}/{name}": value for name, value in zip(_BLOCK, values, strict=True)}
    # Keras models hold reference cycles, which would keep a second copy of the weights alive.
    del source, positions
    gc.collect()
    return weights


def _only_segment(checkpoint: Checkpoint) -> np.ndarray:
    """RoBERTa adds one vector to every token, which KerasNLP drops. DistilBERT adds none."""
    table = np.zeros((2, checkpoint.architecture.hidden_dim), np.float32)
    for file in weight_files(checkpoint.folder):
        with safetensors.safe_open(file, "numpy") as tensors:
            for name in tensors.keys():  # noqa: SIM118
                if name.endswith("embeddings.token_type_embeddings.weight"):
                    table[:] = tensors.get_tensor(name)[0]
    return table


_read_once = functools.lru_cache(maxsize=1)(read_weights)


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
