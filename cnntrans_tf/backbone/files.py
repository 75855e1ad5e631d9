"""The files in a checkpoint's folder."""

import json
import re
from pathlib import Path
from typing import Any

KERAS_VOCABULARY = "assets/tokenizer/vocabulary.txt"
WEIGHTS = ("model*.safetensors", "model*.weights.h5")
SHARD_INDEX = "model.safetensors.index.json"
_SHARD = re.compile(r"(.*)-(\d+)(-of-(\d+)\.safetensors)")


class UnsupportedError(Exception):
    """Says what a sound checkpoint has or uses that does not load."""


def load_json(path: Path) -> dict[str, Any]:
    return json.loads(path.read_text(encoding="utf-8"))


def optional_json(path: Path) -> dict[str, Any]:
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
