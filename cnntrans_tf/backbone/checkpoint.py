"""Finding a BERT checkpoint by name, and reading all of it except the weights."""

import dataclasses
import functools
import hashlib
import json
import os
from pathlib import Path
from typing import Any

from cnntrans_tf.errors import InputError
from cnntrans_tf.hashing import file_digest
from cnntrans_tf.progress import log

DEFAULT_BACKBONE = "google-bert/bert-base-uncased"

_WEIGHTS = ("model*.safetensors", "model*.weights.h5")
_KERAS_VOCABULARY = "assets/tokenizer/vocabulary.txt"
_DOWNLOADS = [
    *_WEIGHTS,
    "config.json",
    "metadata.json",
    "model.*.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "vocab.txt",
    _KERAS_VOCABULARY,
]
_ACTIVATIONS = {"gelu": "gelu", "gelu_new": "gelu_tanh", "gelu_pytorch_tanh": "gelu_tanh"}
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
class Normalization:
    lowercase: bool = True
    strip_accents: bool = True
    split_cjk: bool = True


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """A BERT on the local disk. `name` finds it again: a hub name, or an absolute path."""

    name: str
    folder: Path
    architecture: Architecture
    normalization: Normalization
    vocabulary: tuple[str, ...] = dataclasses.field(repr=False)
    fingerprint: str


def find_checkpoint(name: str | os.PathLike[str]) -> Checkpoint:
    """Resolves a folder, a KerasHub preset or a Hugging Face name, downloading it once."""
    name = os.fspath(name)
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
            "It needs config.json, a WordPiece vocabulary, and safetensors or Keras weights."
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
    _architecture(name, _load_json(Path(hf_hub_download(name, "config.json"))))
    log.info("Downloading %s", name)
    return Path(snapshot_download(name, allow_patterns=_DOWNLOADS))


def _is_complete(folder: Path) -> bool:
    layouts = [("vocab.txt", "tokenizer_config.json"), (_KERAS_VOCABULARY, "tokenizer.json")]
    has_tokenizer = any(all((folder / file).exists() for file in files) for files in layouts)
    return has_tokenizer and bool(_weight_files(folder))


def _weight_files(folder: Path) -> list[Path]:
    return sorted(file for pattern in _WEIGHTS for file in folder.glob(pattern))


def _load_json(path: Path) -> dict[str, Any]:
    return json.loads(path.read_text(encoding="utf-8"))


def _architecture(name: str, config: dict[str, Any]) -> Architecture:
    kind = config.get("model_type") or config.get("class_name")
    if kind == "BertBackbone":
        fields = {field.name for field in dataclasses.fields(Architecture)}
        return Architecture(**{k: v for k, v in config["config"].items() if k in fields})
    activation = config.get("hidden_act", "gelu")
    positions = config.get("position_embedding_type", "absolute")
    if kind != "bert":
        problem = f"has the architecture {kind!r}"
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
            max_sequence_length=config["max_position_embeddings"],
            activation=_ACTIVATIONS[activation],
            epsilon=config.get("layer_norm_eps", 1e-12),
        )
    raise InputError(
        f"The backbone {name!r} {problem}, which is not supported. "
        f"Use a standard BERT, such as {DEFAULT_BACKBONE}."
    )


def _tokenization(folder: Path) -> tuple[Normalization, tuple[str, ...]]:
    file = folder / _KERAS_VOCABULARY
    if file.exists():
        lowercase = _load_json(folder / "tokenizer.json")["config"]["lowercase"]
        return Normalization(lowercase, lowercase), _lines(file)
    file = folder / "tokenizer_config.json"
    options = _load_json(file) if file.exists() else {}
    lowercase = options.get("do_lower_case", True)
    strip_accents = options.get("strip_accents")
    normalization = Normalization(
        lowercase,
        lowercase if strip_accents is None else strip_accents,
        options.get("tokenize_chinese_chars", True),
    )
    if (folder / "vocab.txt").exists() or not (folder / "tokenizer.json").exists():
        return normalization, _lines(folder / "vocab.txt")
    # Transformers 5 saves the vocabulary only inside tokenizer.json.
    model = _load_json(folder / "tokenizer.json")["model"]
    if model["type"] != "WordPiece":
        raise ValueError(f"its tokeniser is {model['type']}")
    return normalization, tuple(sorted(model["vocab"], key=model["vocab"].get))


def _lines(file: Path) -> tuple[str, ...]:
    # Not `splitlines`: some vocabularies hold U+2028 as a token.
    return tuple(file.read_text(encoding="utf-8").removesuffix("\n").split("\n"))


def _read(name: str, folder: Path) -> Checkpoint:
    architecture = _architecture(name, _load_json(folder / "config.json"))
    normalization, vocabulary = _tokenization(folder)
    if absent := {"[UNK]", "[CLS]", "[SEP]"} - set(vocabulary):
        raise ValueError(f"its vocabulary lacks {', '.join(sorted(absent))}")
    weights = _weight_files(folder)
    if not weights:
        raise FileNotFoundError(f"no {' or '.join(_WEIGHTS)} in {folder}")
    digests = [_digest(file, file.stat().st_size, file.stat().st_ctime_ns) for file in weights]
    identity = [vars(architecture), vars(normalization), vocabulary, digests]
    fingerprint = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:16]
    return Checkpoint(name, folder, architecture, normalization, vocabulary, fingerprint)


@functools.lru_cache(maxsize=32)
def _digest(file: Path, size: int, changed: int) -> str:
    """`size` and `changed` only key the memo, so that an edited file is read again."""
    return file_digest(file)
