"""A backbone's weights: their names, reading safetensors, and keeping converted ones on disk."""

import contextlib
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import safetensors

from cnntrans_tf.backbone.files import tensor_files
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.storage.atomic import atomic_file
from cnntrans_tf.storage.disk_cache import machine_folder

if TYPE_CHECKING:
    from cnntrans_tf.backbone.checkpoint import Checkpoint


FORMAT_VERSION = 1
NAME = "backbone"  # The entry that says whose weights a file holds.

Weights = dict[str, np.ndarray]
EMBEDDING_WEIGHTS = [
    f"embeddings/{name}" for name in ("ids", "positions", "segments", "norm/gamma", "norm/beta")
]
RELATIVE_BIAS = "embeddings/relative_bias"


def block_weights(number: int) -> list[str]:
    """The names of the weights that every family's layer has, in the order of a `Block`'s."""
    return [
        f"{number}/{layer}/{weight}"
        for layer in ("qkv", "project", "attention_norm", "expand", "contract", "output_norm")
        for weight in (("gamma", "beta") if layer.endswith("norm") else ("kernel", "bias"))
    ]


def distance_weights(number: int) -> list[str]:
    """Those of DeBERTa's two tables, each `[heads, distances, head size]`."""
    return [f"{number}/distances/queries", f"{number}/distances/keys"]


def converted_folder() -> Path:
    return machine_folder() / f"v{FORMAT_VERSION}"


def kept_on_disk(
    checkpoint: "Checkpoint", kind: str, convert: Callable[["Checkpoint"], Weights]
) -> Weights:
    """The checkpoint's layers, of all that `convert` makes. A damaged copy is made again."""
    layers = ("embeddings", *map(str, range(checkpoint.architecture.num_layers)))

    def wanted(arrays: Mapping[str, np.ndarray]) -> Weights:
        return {name: arrays[name] for name in arrays if name.partition("/")[0] in layers}

    path = converted_folder() / f"{checkpoint.fingerprint}-{kind}.npz"
    # Damaged bytes make zipfile and NumPy raise errors of many types.
    with contextlib.suppress(Exception), np.load(path, allow_pickle=False) as stored:
        with contextlib.suppress(OSError):
            os.utime(path)
        return wanted(stored)
    whole = convert(checkpoint.cut(checkpoint.depth))
    try:
        with atomic_file(path) as draft, draft.open("wb") as stream:
            np.savez(stream, allow_pickle=False, **{NAME: np.array(checkpoint.name), **whole})
    except OSError as error:
        log.info("The converted weights are not kept. %s", error)
    return wanted(whole)


WORDS = "embeddings.word_embeddings.weight"
_OLD_NAMES = {"gamma": "weight", "beta": "bias"}


def tensor_places(folder: Path) -> dict[str, Path]:
    """The file that holds each tensor."""
    places: dict[str, Path] = {}
    for file in tensor_files(folder):
        with safetensors.safe_open(file, "numpy") as tensors:
            places |= dict.fromkeys(tensors.keys(), file)
    return places


class Tensors:
    """By their names in the bare encoder. Saving it with a task head puts a prefix on each.

    The head's own tensors have none.
    """

    def __init__(self, folder: Path) -> None:
        self._places = tensor_places(folder)
        self._keys = {}
        prefixes = [key.removesuffix(WORDS) for key in self._places if key.endswith(WORDS)]
        prefix = min(prefixes, key=len, default="")
        for key in sorted(self._places, key=lambda key: key.startswith(prefix)):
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
