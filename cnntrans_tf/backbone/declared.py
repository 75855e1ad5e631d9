"""What a checkpoint's makers say about how to use it, in sentence-transformers' files."""

from pathlib import PurePosixPath
from typing import Any, NamedTuple

from cnntrans_tf.backbone import config
from cnntrans_tf.backbone.checkpoint import Checkpoint, reading_errors
from cnntrans_tf.backbone.files import Json, optional_json
from cnntrans_tf.backbone.hub import fetch_if_it_exists


class Declared(NamedTuple):
    """The longest text that it was made for, its default prompt, and how it pools a sentence."""

    max_length: int | None = None
    prompt: str = ""
    pooling: str = "mean"
    is_sentence_encoder: bool = False


# What the product's own choices declare. With this they need no network, even from a cache that
# another library filled with only some of their files.
KNOWN = {
    config.DEFAULT_BACKBONE: Declared(),
    config.DEBERTA: Declared(),
    config.XLM_ROBERTA: Declared(),
    config.SIMILARITY_BACKBONE: Declared(256, is_sentence_encoder=True),
    config.MPNET: Declared(384, is_sentence_encoder=True),
    config.MULTILINGUAL_BACKBONE: Declared(128, is_sentence_encoder=True),
}


def declared_by(checkpoint: Checkpoint) -> Declared:
    if checkpoint.name in KNOWN:
        return KNOWN[checkpoint.name]
    with reading_errors(checkpoint.name):
        return read_declared(checkpoint)


def read_declared(checkpoint: Checkpoint) -> Declared:
    def read(file: str) -> Any:
        if checkpoint.revision:
            fetch_if_it_exists(checkpoint.name, checkpoint.folder, file)
        return optional_json(checkpoint.folder / file)

    encoder = read("sentence_bert_config.json")
    settings = read("config_sentence_transformers.json")
    modules = [module for module in read("modules.json") if module["type"].endswith("Pooling")]
    pooling = read(f"{PurePosixPath(modules[0]['path']).name}/config.json") if modules else {}
    prompts = settings.get("prompts") or {}
    names = [settings.get("default_prompt_name"), "classification", "Classification"]
    return Declared(
        encoder.get("max_seq_length"),
        next((prompts[name] for name in names if name in prompts), ""),
        _pooling(pooling),
        bool(encoder or pooling) and settings.get("model_type") in (None, "SentenceTransformer"),
    )


def is_for_similarity(checkpoint: Checkpoint) -> bool:
    """Whether it is a whole sentence encoder, whose last layer puts like texts close together."""
    is_whole = checkpoint.architecture.num_layers == checkpoint.depth
    return is_whole and declared_by(checkpoint).is_sentence_encoder


def _pooling(settings: Json) -> str:
    for name, flag in (("cls", "pooling_mode_cls_token"), ("max", "pooling_mode_max_tokens")):
        if settings.get(flag) or settings.get("pooling_mode") == name:
            return name
    return "mean"
