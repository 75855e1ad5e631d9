"""Reading weights from Hugging Face's safetensors files, for the families other than BERT."""

from pathlib import Path

import numpy as np
import safetensors

from cnntrans_tf.backbone.checkpoint import Checkpoint
from cnntrans_tf.backbone.converted import EMBEDDING_WEIGHTS, RELATIVE_BIAS, block_weights
from cnntrans_tf.backbone.files import tensor_files

_WORDS = "embeddings.word_embeddings.weight"
_OLD_NAMES = {"gamma": "weight", "beta": "bias"}


def tensor_places(folder: Path) -> dict[str, Path]:
    """The file that holds each tensor."""
    places: dict[str, Path] = {}
    for file in tensor_files(folder):
        with safetensors.safe_open(file, "numpy") as tensors:
            places |= dict.fromkeys(tensors.keys(), file)
    return places


class _Tensors:
    """By their names in the bare encoder. Saving it with a task head puts a prefix on each."""

    def __init__(self, folder: Path) -> None:
        self._places, self._keys = tensor_places(folder), {}
        prefixes = [key.removesuffix(_WORDS) for key in self._places if key.endswith(_WORDS)]
        prefix = min(prefixes, key=len, default="")
        for key in (key for key in self._places if key.startswith(prefix)):
            layer, _, weight = key.removeprefix(prefix).rpartition(".")
            self._keys[f"{layer}.{_OLD_NAMES.get(weight, weight)}"] = key

    def read(self, name: str) -> np.ndarray:
        if name not in self._keys:
            raise ValueError(f"it has no tensor {name}")
        key = self._keys[name]
        with safetensors.safe_open(self._places[key], "numpy") as tensors:
            return tensors.get_tensor(key).astype(np.float32, copy=False)

    def layer(self, name: str) -> list[np.ndarray]:
        """Its weight, turned from `[outputs, inputs]`, and its bias."""
        return [np.ascontiguousarray(self.read(f"{name}.weight").T), self.read(f"{name}.bias")]


def convert(checkpoint: Checkpoint) -> dict[str, np.ndarray]:
    """Float32 arrays with names such as `embeddings/ids` and `3/qkv/kernel`."""
    tensors, family, sizes = _Tensors(checkpoint.folder), checkpoint.family, checkpoint.architecture
    positions = tensors.read("embeddings.position_embeddings.weight")[-sizes.max_sequence_length :]
    segments = np.zeros_like(positions[:1])
    if family.has_segments:
        segments = tensors.read("embeddings.token_type_embeddings.weight")
    tables = [tensors.read(_WORDS), positions, segments, *tensors.layer("embeddings.LayerNorm")]
    weights = dict(zip(EMBEDDING_WEIGHTS, tables, strict=True))
    if sizes.relative_buckets:
        weights[RELATIVE_BIAS] = tensors.read("encoder.relative_attention_bias.weight")
    for number in range(sizes.num_layers):
        parts = [tensors.layer(f"{family.layer}.{number}.{part}") for part in family.parts.values()]
        qkv = [np.concatenate(arrays, axis=-1) for arrays in zip(*parts[:3], strict=True)]
        values = [array for part in [qkv, *parts[3:]] for array in part]
        weights.update(zip(block_weights(number), values, strict=True))
    return weights
