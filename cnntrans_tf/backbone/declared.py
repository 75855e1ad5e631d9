"""What a checkpoint's makers say about how to use it."""

from pathlib import Path
from typing import NamedTuple

from cnntrans_tf.backbone.checkpoint import Checkpoint
from cnntrans_tf.backbone.files import optional_json


class Declared(NamedTuple):
    """The longest text that it was made for, and its prompts, the likeliest to suit first."""

    max_length: int | None
    prompts: tuple[str, ...]


def read_declared(folder: Path) -> Declared:
    lengths = [
        optional_json(folder / "sentence_bert_config.json").get("max_seq_length"),
        optional_json(folder / "tokenizer_config.json").get("model_max_length"),
    ]
    config = optional_json(folder / "config_sentence_transformers.json")
    prompts = config.get("prompts") or {}
    names = ["classification", "Classification", config.get("default_prompt_name"), "query"]
    return Declared(
        min((length for length in lengths if isinstance(length, int)), default=None),
        tuple(dict.fromkeys(prompts[name] for name in [*names, *prompts] if prompts.get(name))),
    )


def is_for_similarity(checkpoint: Checkpoint) -> bool:
    """Whether it is a whole sentence encoder, whose last layer puts like texts close together."""
    kind = optional_json(checkpoint.folder / "config_sentence_transformers.json").get("model_type")
    is_encoder = (checkpoint.folder / "sentence_bert_config.json").exists()
    is_whole = checkpoint.architecture.num_layers == checkpoint.depth
    return is_encoder and is_whole and kind in (None, "SentenceTransformer")
