"""`Backbone`: a checkpoint, with the settings that decide what it makes of a text."""

import dataclasses
import functools
from typing import NotRequired, Self, TypedDict

from cnntrans_tf.backbone.checkpoint import Checkpoint, find_checkpoint
from cnntrans_tf.backbone.config import BackboneConfig
from cnntrans_tf.backbone.declared import declared_by
from cnntrans_tf.backbone.feature_names import Feature
from cnntrans_tf.backbone.tokenizer import Tokenizer
from cnntrans_tf.errors import InputError

_MIN_LENGTH = 5  # [CLS], two [SEP] and a token of each text.


class BackboneDescription(TypedDict):
    """All that decides a feature's values, as it is stored."""

    name: str
    fingerprint: str
    max_length: int
    precision: str
    normalization: NotRequired[dict[str, bool]]
    long_texts: NotRequired[str]
    layers: NotRequired[int]
    prompt: NotRequired[str]
    revision: NotRequired[str]


@dataclasses.dataclass(frozen=True)
class Backbone:
    """It holds no weights, and says nothing of where it runs. An `Engine` has those."""

    checkpoint: Checkpoint
    max_length: int
    long_texts: str
    prompt: str

    @classmethod
    def open(cls, config: BackboneConfig, checkpoint: Checkpoint | None = None) -> Self:
        """Finds and checks the files, unless the `checkpoint` has been found already."""
        checkpoint = checkpoint or find_checkpoint(config.backbone)
        prompt = declared_by(checkpoint).prompt if config.prompt is None else config.prompt
        if config.layers is not None:
            checkpoint = checkpoint.cut(config.layers)
        limit = checkpoint.architecture.max_sequence_length
        max_length = min(limit, 512) if config.max_length is None else config.max_length
        if max_length not in range(_MIN_LENGTH, limit + 1):
            raise InputError(
                f"The maximum length must be from {_MIN_LENGTH} to {limit} tokens for "
                f"{checkpoint.name}, not {config.max_length!r}."
            )
        return cls(checkpoint, max_length, config.long_texts, prompt)

    @property
    def config(self) -> BackboneConfig:
        """What opens it again, from any working folder."""
        settings = self.max_length, self.long_texts, self.layers, self.prompt
        return BackboneConfig(self.checkpoint.address, *settings)

    @functools.cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self.checkpoint.vocabulary, self.max_length, self.long_texts, self.prompt)

    @property
    def windows(self) -> int:
        return self.tokenizer.windows

    @property
    def shape(self) -> tuple[int, int]:
        """Layers and width: the shape of one row's stack."""
        return self.checkpoint.architecture.num_layers, self.checkpoint.architecture.hidden_dim

    @property
    def layers(self) -> int | None:
        """How many are run, or None for all."""
        return self.shape[0] if self.shape[0] < self.checkpoint.depth else None

    def feature(self, name: str) -> Feature:
        return Feature.parse(name, self.shape[0])

    def describe(self, precision: str) -> BackboneDescription:
        description = BackboneDescription(
            name=self.checkpoint.name,
            fingerprint=self.checkpoint.fingerprint,
            max_length=self.max_length,
            precision=precision,
            normalization=dataclasses.asdict(self.checkpoint.vocabulary.normalization),
            long_texts=self.long_texts,
        )
        if self.layers:
            description["layers"] = self.layers
        if self.prompt:
            description["prompt"] = self.prompt
        if self.checkpoint.revision:
            description["revision"] = self.checkpoint.revision
        return description
