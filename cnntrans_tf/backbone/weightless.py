"""A checkpoint's tokeniser alone, which a distilled model carries with it."""

import dataclasses
from pathlib import Path

import msgspec

from cnntrans_tf.backbone.architecture import Architecture
from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.backbone.checkpoint import Checkpoint
from cnntrans_tf.backbone.config import BackboneConfig
from cnntrans_tf.backbone.families import FAMILIES
from cnntrans_tf.backbone.tokenizers.vocabulary import Vocabulary
from cnntrans_tf.runtime.settings import Runtime


@dataclasses.dataclass(frozen=True)
class _Stored:
    name: str
    fingerprint: str
    family: str
    architecture: Architecture
    vocabulary: Vocabulary
    max_length: int
    long_texts: str


def pack_tokenizer(backbone: Backbone) -> bytes:
    """As JSON."""
    source = backbone.checkpoint
    facts = source.name, source.fingerprint, source.family.name, source.architecture
    settings = backbone.max_length, backbone.long_texts
    return msgspec.json.encode(_Stored(*facts, source.vocabulary, *settings))


def open_tokenizer(content: bytes, runtime: Runtime) -> Backbone:
    """A backbone that gives the feature `ids`, and no other."""
    stored = msgspec.json.decode(content, type=_Stored)
    checkpoint = Checkpoint(
        stored.name,
        Path(),
        FAMILIES[stored.family],
        stored.architecture,
        stored.vocabulary,
        stored.fingerprint,
        stored.architecture.num_layers,
        has_weights=False,
    )
    config = BackboneConfig(stored.name, stored.max_length, stored.long_texts, prompt="")
    return Backbone(config, runtime, checkpoint=checkpoint)
