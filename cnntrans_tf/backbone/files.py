"""The files in a checkpoint's folder."""

import fnmatch
import json
import re
from pathlib import Path
from typing import Any

from cnntrans_tf.errors import InputError

Json = dict[str, Any]  # One of a checkpoint's files, whose fields are its maker's to choose.
KERAS_VOCABULARY = "assets/tokenizer/vocabulary.txt"
WEIGHTS = ("model*.safetensors", "model*.weights.h5")
SHARD_INDEX = "model.safetensors.index.json"
_SHARD = re.compile(r"(.*)-(\d+)(-of-(\d+)\.safetensors)")


class UnsupportedError(Exception):
    """Says what a sound checkpoint has or uses that does not load."""


def load_json(path: Path) -> Json:
    return json.loads(path.read_text(encoding="utf-8"))


def optional_json(path: Path) -> Json:
    return load_json(path) if path.exists() else {}


def weight_files(folder: Path) -> list[Path]:
    return sorted(file for pattern in WEIGHTS for file in folder.glob(pattern))


def tensor_files(folder: Path) -> list[Path]:
    """The safetensors files that make the model, whether they are there or not."""
    if (folder / "model.safetensors").exists():
        return [folder / "model.safetensors"]
    names = set(optional_json(folder / SHARD_INDEX).get("weight_map", {}).values())
    for file in [] if names else weight_files(folder):
        if shard := _SHARD.fullmatch(file.name):
            stem, number, ending, count = shard.groups()
            names |= {f"{stem}-{n + 1:0{len(number)}}{ending}" for n in range(int(count))}
    return [folder / name for name in sorted(names)]


def missing_weights(folder: Path) -> list[str]:
    missing = [file.name for file in tensor_files(folder) if not file.exists()]
    return missing if missing or weight_files(folder) else ["model.safetensors"]


def matching(files: list[str], *patterns: str) -> list[str]:
    return [file for file in files if any(fnmatch.fnmatch(file, each) for each in patterns)]


def check_not_pickled(name: str, files: list[str]) -> None:
    if (pickles := matching(files, "pytorch_model*.bin")) and not matching(files, *WEIGHTS):
        raise InputError(
            f"The backbone {name!r} has its weights only in {pickles[0]}. That is a pickle, which "
            "can run code, and is not loaded. If you trust it, load the model and its tokeniser "
            "with Transformers, write both to a folder with save_pretrained, and give that. On "
            "Hugging Face, a pull request often adds model.safetensors: give it as NAME@refs/pr/N."
        )
