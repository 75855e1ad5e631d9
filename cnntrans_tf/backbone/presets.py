"""KerasNLP's part: finding its presets, and reading BERT's weights."""

import gc
import json
import shutil
import tempfile
from pathlib import Path

import kagglehub
import keras
import keras_hub
import numpy as np
import safetensors.numpy

from cnntrans_tf.backbone.checkpoint import Checkpoint
from cnntrans_tf.backbone.files import SHARD_INDEX, load_json
from cnntrans_tf.backbone.weights import EMBEDDING_WEIGHTS, Weights, block_weights, tensor_places
from cnntrans_tf.errors import InputError


def download_preset(name: str) -> Path:
    presets = keras_hub.models.BertBackbone.presets
    if name not in presets:
        raise InputError(
            f"The backbone {name!r} is neither a folder nor one of KerasHub's BERT presets: "
            f"{', '.join(presets)}."
        )
    return Path(kagglehub.model_download(presets[name]["kaggle_handle"].removeprefix("kaggle://")))


def convert(checkpoint: Checkpoint) -> Weights:
    """Float32 arrays with names such as `embeddings/ids` and `3/qkv/kernel`."""
    with keras.device("cpu"):  # Only the values are wanted.
        source = _load(checkpoint)
    embeddings = [
        *source.token_embedding.get_weights(),
        *source.position_embedding.get_weights(),
        *source.segment_embedding.get_weights(),
        *source.embeddings_layer_norm.get_weights(),
    ]
    weights = dict(zip(EMBEDDING_WEIGHTS, embeddings, strict=True))
    for number, values in enumerate(map(_block, source.transformer_layers)):
        weights.update(zip(block_weights(number), values, strict=True))
    # Keras models hold reference cycles, which would keep a second copy of the weights alive.
    del source
    gc.collect()
    return weights


def _load(checkpoint: Checkpoint) -> keras_hub.models.BertBackbone:
    load = keras_hub.models.BertBackbone.from_preset
    config = load_json(checkpoint.folder / "config.json")
    if "class_name" in config:
        return load(str(checkpoint.folder), dtype="float32")
    # KerasNLP insists on a pooler, which we never run and many checkpoints lack. So it gets a view
    # of the checkpoint with a blank one.
    with tempfile.TemporaryDirectory() as view:
        shutil.copyfile(checkpoint.folder / "config.json", Path(view, "config.json"))
        places = tensor_places(checkpoint.folder)
        hidden = checkpoint.architecture.hidden_dim
        for file in set(places.values()):
            Path(view, file.name).symlink_to(file)
        shapes = {"pooler.dense.weight": (hidden, hidden), "pooler.dense.bias": (hidden,)}
        pooler = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
        safetensors.numpy.save_file(pooler, Path(view, "pooler"))
        files = {key: file.name for key, file in places.items()} | dict.fromkeys(pooler, "pooler")
        Path(view, SHARD_INDEX).write_text(json.dumps({"weight_map": files}), encoding="utf-8")
        return load(view, dtype="float32", num_segments=config.get("type_vocab_size", 2))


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
