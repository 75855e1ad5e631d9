"""Finding a checkpoint's folder by name, and downloading it once."""

import itertools
from pathlib import Path

import huggingface_hub

import cnntrans_tf as ct
from cnntrans_tf.backbone.config import DEFAULT_BACKBONE
from cnntrans_tf.backbone.families import find_family
from cnntrans_tf.backbone.families.bert import UnsupportedError
from cnntrans_tf.backbone.tokenizers.vocabulary import KERAS_VOCABULARY, load_json
from cnntrans_tf.errors import InputError
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.runtime.startup import import_tensorflow

_WEIGHTS = ("model*.safetensors", "model*.weights.h5")
# The files that together make a tokeniser, in each layout.
_TOKENIZERS = [
    ("vocab.txt", "tokenizer_config.json"),
    (KERAS_VOCABULARY, "tokenizer.json"),
    ("vocab.json", "merges.txt"),
]
_DOWNLOADS = ["config.json", "metadata.json", "model.*.json", *_WEIGHTS]
_DOWNLOADS += itertools.chain(*_TOKENIZERS)
_ADVICE = f"Give a Hugging Face name such as {DEFAULT_BACKBONE}, a KerasHub preset or a folder."


def find_folder(name: str) -> tuple[str, Path]:
    """The name that finds it again from anywhere, and the folder."""
    folder = Path(name).expanduser()
    if name and folder.is_dir():
        return str(folder.resolve()), folder.resolve()
    if not name or name.startswith(("/", ".", "~")) or folder.exists():
        raise InputError(f"The backbone {name!r} is not a folder. {_ADVICE}")
    try:
        # KerasHub's presets are written with underscores, and have no owner in front.
        if "_" in name and "/" not in name:
            import_tensorflow()
            return name, ct.backbone.presets.download_preset(name)
        return name, _download(name.removeprefix("hf://"))
    except (InputError, UnsupportedError):
        raise
    except Exception as error:  # Each hub, and its HTTP client, has errors of its own.
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        raise InputError(
            f"Cannot get the backbone {name!r}: {reason}\n"
            f"Check the name and the network connection. {_ADVICE}"
        ) from error


def weight_files(folder: Path) -> list[Path]:
    return sorted(file for pattern in _WEIGHTS for file in folder.glob(pattern))


def _download(name: str) -> Path:
    cached = huggingface_hub.try_to_load_from_cache(name, "config.json")
    if isinstance(cached, str) and weight_files(folder := Path(cached).parent):  # noqa: SIM102
        if any(all((folder / file).exists() for file in files) for files in _TOKENIZERS):
            return folder
    config = load_json(Path(huggingface_hub.hf_hub_download(name, "config.json")))
    find_family(config).architecture(config)  # One that cannot load is refused before its weights.
    log.info("Downloading %s", name)
    return Path(huggingface_hub.snapshot_download(name, allow_patterns=_DOWNLOADS))
