"""Finding a checkpoint by name, and reading all of it except the weights."""

import dataclasses
import functools
import hashlib
import json
import numbers
import os
from pathlib import Path
from typing import Any

from cnntrans_tf.backbone.vocabulary import KERAS_VOCABULARY, Vocabulary, load_json, read_vocabulary
from cnntrans_tf.errors import InputError
from cnntrans_tf.hashing import file_digest
from cnntrans_tf.progress import log

DEFAULT_BACKBONE = "google-bert/bert-base-uncased"
MULTILINGUAL_BACKBONE = "google-bert/bert-base-multilingual-cased"
FAMILIES = ("bert", "distilbert", "roberta")

_WEIGHTS = ("model*.safetensors", "model*.weights.h5")
_DOWNLOADS = [
    *_WEIGHTS,
    "config.json",
    "metadata.json",
    "model.*.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "vocab.txt",
    "vocab.json",
    "merges.txt",
    KERAS_VOCABULARY,
]
_ACTIVATIONS = {"gelu": "gelu", "gelu_new": "gelu_tanh", "gelu_pytorch_tanh": "gelu_tanh"}
_DISTILBERT_NAMES = {
    "n_layers": "num_hidden_layers",
    "n_heads": "num_attention_heads",
    "dim": "hidden_size",
    "hidden_dim": "intermediate_size",
    "activation": "hidden_act",
}
_ADVICE = f"Give a Hugging Face name such as {DEFAULT_BACKBONE}, a KerasHub preset or a folder."


@dataclasses.dataclass(frozen=True)
class Architecture:
    vocabulary_size: int
    num_layers: int
    num_heads: int
    hidden_dim: int
    intermediate_dim: int
    max_sequence_length: int
    num_segments: int = 2
    activation: str = "gelu"
    epsilon: float = 1e-12

    @property
    def query_scale(self) -> float:
        return (self.hidden_dim // self.num_heads) ** -0.5


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """An encoder on the local disk. `name` finds it again: a hub name, or an absolute path.

    `architecture` may have fewer layers than the `depth` that the files hold.
    """

    name: str
    folder: Path
    family: str
    architecture: Architecture
    vocabulary: Vocabulary = dataclasses.field(compare=False)  # The fingerprint covers it.
    fingerprint: str
    depth: int

    def cut(self, layers: Any) -> "Checkpoint":
        """The first `layers` alone."""
        if not isinstance(layers, numbers.Integral) or not 1 <= int(layers) <= self.depth:
            raise InputError(
                f"layers must be from 1 to {self.depth} for {self.name}, or auto for train, "
                f"not {layers!r}."
            )
        shallow = dataclasses.replace(self.architecture, num_layers=int(layers))
        return dataclasses.replace(self, architecture=shallow)

    @property
    def whole(self) -> "Checkpoint":
        return self.cut(self.depth)


def find_checkpoint(name: str | os.PathLike[str]) -> Checkpoint:
    """Resolves a folder, a KerasHub preset or a Hugging Face name, downloading it once."""
    name = os.fspath(name)
    if name.partition(":")[0] == "auto":
        raise InputError("The backbone auto is for train. Here, name the one that train chose.")
    folder = Path(name).expanduser()
    if name and folder.is_dir():
        folder = folder.resolve()
        name = str(folder)
    elif not name or name.startswith(("/", ".", "~")) or folder.exists():
        raise InputError(f"The backbone {name!r} is not a folder. {_ADVICE}")
    else:
        folder = _download(name)
    try:
        return _read(name, folder)
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"The backbone {name!r} is incomplete or damaged ({type(error).__name__}: {error}). "
            "It needs config.json, a vocabulary, and safetensors or Keras weights."
        ) from error


def _download(name: str) -> Path:
    try:
        # KerasHub's presets are written with underscores, and have no owner in front.
        if "_" in name and "/" not in name:
            return _download_preset(name)
        return _download_from_hub(name.removeprefix("hf://"))
    except InputError:
        raise
    except Exception as error:  # Each hub, and its HTTP client, has errors of its own.
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        raise InputError(
            f"Cannot get the backbone {name!r}: {reason}\n"
            f"Check the name and the network connection. {_ADVICE}"
        ) from error


def _download_preset(name: str) -> Path:
    import kagglehub
    import keras_hub

    presets = keras_hub.models.BertBackbone.presets
    if name not in presets:
        raise InputError(
            f"The backbone {name!r} is neither a folder nor one of KerasHub's BERT presets: "
            f"{', '.join(presets)}."
        )
    return Path(kagglehub.model_download(presets[name]["kaggle_handle"].removeprefix("kaggle://")))


def _download_from_hub(name: str) -> Path:
    from huggingface_hub import hf_hub_download, snapshot_download, try_to_load_from_cache

    config = try_to_load_from_cache(name, "config.json")
    if isinstance(config, str) and _is_complete(Path(config).parent):
        return Path(config).parent
    _architecture(name, load_json(Path(hf_hub_download(name, "config.json"))))
    log.info("Downloading %s", name)
    return Path(snapshot_download(name, allow_patterns=_DOWNLOADS))


def _is_complete(folder: Path) -> bool:
    layouts = [("vocab.txt", "tokenizer_config.json"), (KERAS_VOCABULARY, "tokenizer.json")]
    layouts.append(("vocab.json", "merges.txt"))
    has_tokenizer = any(all((folder / file).exists() for file in files) for files in layouts)
    return has_tokenizer and bool(weight_files(folder))


def weight_files(folder: Path) -> list[Path]:
    return sorted(file for pattern in _WEIGHTS for file in folder.glob(pattern))


def _family(config: dict[str, Any]) -> Any:
    return config.get("model_type") or {"BertBackbone": "bert"}.get(config.get("class_name", ""))


def _architecture(name: str, config: dict[str, Any]) -> Architecture:
    if config.get("class_name") == "BertBackbone":
        fields = {field.name for field in dataclasses.fields(Architecture)}
        return Architecture(**{k: v for k, v in config["config"].items() if k in fields})
    family = _family(config) or config.get("class_name")
    if family == "distilbert":
        config = {**config, **{new: config[old] for old, new in _DISTILBERT_NAMES.items()}}
    activation = config.get("hidden_act", "gelu")
    positions = config.get("position_embedding_type", "absolute")
    if family not in FAMILIES:
        problem = f"has the architecture {family!r}"
    elif activation not in _ACTIVATIONS:
        problem = f"uses the activation {activation!r}"
    elif positions != "absolute":
        problem = f"uses {positions!r} positions"
    else:
        return Architecture(
            vocabulary_size=config["vocab_size"],
            num_layers=config["num_hidden_layers"],
            num_heads=config["num_attention_heads"],
            hidden_dim=config["hidden_size"],
            intermediate_dim=config["intermediate_size"],
            # RoBERTa counts positions from 2.
            max_sequence_length=config["max_position_embeddings"] - 2 * (family == "roberta"),
            activation=_ACTIVATIONS[activation],
            epsilon=config.get("layer_norm_eps", 1e-12),
        )
    raise InputError(
        f"The backbone {name!r} {problem}, which is not supported. "
        f"Use a standard BERT, DistilBERT or RoBERTa, such as {DEFAULT_BACKBONE}."
    )


def _read(name: str, folder: Path) -> Checkpoint:
    config = load_json(folder / "config.json")
    architecture, family = _architecture(name, config), _family(config)
    vocabulary = read_vocabulary(folder, byte_pairs=family == "roberta")
    weights = weight_files(folder)
    if not weights:
        raise FileNotFoundError(f"no {' or '.join(_WEIGHTS)} in {folder}")
    digests = [_digest(file, file.stat().st_size, file.stat().st_ctime_ns) for file in weights]
    merges = [vocabulary.merges] if vocabulary.merges else []
    settings = [vars(architecture), vars(vocabulary.normalization)]
    identity = [*settings, vocabulary.tokens, digests, *merges]
    fingerprint = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:16]
    return Checkpoint(
        name, folder, family, architecture, vocabulary, fingerprint, architecture.num_layers
    )


@functools.lru_cache(maxsize=32)
def _digest(file: Path, size: int, changed: int) -> str:
    """`size` and `changed` only key the memo, so that an edited file is read again."""
    return file_digest(file)
