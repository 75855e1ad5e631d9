"""Weights that took work to prepare, kept on disk so that no process prepares them twice."""

import contextlib
import os
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from cnntrans_tf.backbone.checkpoint import Checkpoint
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.storage.atomic import atomic_file
from cnntrans_tf.storage.notes import machine_folder

FORMAT_VERSION = 1
NAME = "backbone"  # The entry that says whose weights a file holds.

Arrays = Mapping[str, np.ndarray]
EMBEDDING_WEIGHTS = [
    f"embeddings/{name}" for name in ("ids", "positions", "segments", "norm/gamma", "norm/beta")
]
RELATIVE_BIAS = "embeddings/relative_bias"


def block_weights(number: int) -> list[str]:
    """The names of one layer's weights, in the order of a `Block`'s."""
    return [
        f"{number}/{layer}/{weight}"
        for layer in ("qkv", "project", "attention_norm", "expand", "contract", "output_norm")
        for weight in (("gamma", "beta") if layer.endswith("norm") else ("kernel", "bias"))
    ]


def converted_folder() -> Path:
    return machine_folder() / f"v{FORMAT_VERSION}"


def converted(
    checkpoint: Checkpoint, kind: str, convert: Callable[[Checkpoint], Arrays]
) -> dict[str, np.ndarray]:
    """The checkpoint's layers, of all that `convert` makes. A damaged copy is made again."""
    layers = ("embeddings", *map(str, range(checkpoint.architecture.num_layers)))

    def wanted(arrays: Arrays) -> dict[str, np.ndarray]:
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
