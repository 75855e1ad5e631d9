"""A checkpoint with its settings: the thing that turns texts into features."""

import copy
import dataclasses
from typing import Any, Self

import cnntrans_tf as ct
from cnntrans_tf.backbone.checkpoint import Checkpoint, find_checkpoint
from cnntrans_tf.backbone.config import BackboneConfig
from cnntrans_tf.backbone.declared import declared_by
from cnntrans_tf.backbone.feature_names import Feature
from cnntrans_tf.errors import InputError
from cnntrans_tf.runtime.placement import Placement
from cnntrans_tf.runtime.precision import auto_precision
from cnntrans_tf.runtime.settings import Runtime

_MIN_LENGTH = 5  # [CLS], two [SEP] and a token of each text.
MAX_WINDOWS = 64


class Backbone:
    """Making one finds and checks the files. TensorFlow and the weights load with its `engine`.

    `fingerprint` is that of a saved model's checkpoint, for `find_checkpoint`. A `checkpoint` that
    is given is not looked for.
    """

    def __init__(
        self,
        config: BackboneConfig,
        runtime: Runtime,
        fingerprint: str | None = None,
        checkpoint: Checkpoint | None = None,
    ) -> None:
        self.runtime = runtime
        self.held: dict[str, Any] = {}  # What its engine has loaded, kept for as long as it lives.
        self.long_texts = config.long_texts
        self.windows = MAX_WINDOWS if config.long_texts == "windows" else 1
        self.checkpoint = checkpoint or find_checkpoint(config.backbone, fingerprint)
        self.prompt = config.prompt
        if self.prompt is None:
            self.prompt = declared_by(self.checkpoint).prompt
        if config.layers is not None:
            self.checkpoint = self.checkpoint.cut(config.layers)
        limit = self.checkpoint.architecture.max_sequence_length
        self.max_length = min(limit, 512) if config.max_length is None else config.max_length
        if self.max_length not in range(_MIN_LENGTH, limit + 1):
            raise InputError(
                f"The maximum length must be from {_MIN_LENGTH} to {limit} tokens for "
                f"{self.checkpoint.name}, not {config.max_length!r}."
            )

    @property
    def config(self) -> BackboneConfig:
        """What opens it again, from any working folder."""
        settings = self.max_length, self.long_texts, self.layers, self.prompt
        return BackboneConfig(self.checkpoint.address, *settings)

    @property
    def engine(self) -> "ct.backbone.engine.Engine":
        self.placement.start()
        return ct.backbone.engine.Engine(self)

    @property
    def placement(self) -> Placement:
        return self.runtime.placement

    @property
    def precision(self) -> str:
        wanted = self.runtime.precision
        return auto_precision(self.placement.on_gpu) if wanted == "auto" else wanted

    @property
    def max_tokens(self) -> int:
        """In one row, over all its windows."""
        return self.max_length * self.windows

    @property
    def shape(self) -> tuple[int, int]:
        """Layers and width: the shape of one row's stack."""
        return self.checkpoint.architecture.num_layers, self.checkpoint.architecture.hidden_dim

    @property
    def layers(self) -> int | None:
        """How many are run, or None for all."""
        return self.shape[0] if self.shape[0] < self.checkpoint.depth else None

    def with_runtime(self, **changes: Any) -> Self:
        other = copy.copy(self)
        other.runtime = dataclasses.replace(self.runtime, **changes)
        if other.runtime.precision == self.runtime.precision:
            other.held = self.held
        return other

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "held": {}}

    def feature(self, name: str) -> Feature:
        return Feature.parse(name, self.shape[0])

    def describe(self) -> dict[str, Any]:
        """All that decides a feature's values, as JSON."""
        revision = self.checkpoint.revision
        optional = {"layers": self.layers, "prompt": self.prompt, "revision": revision}
        return {
            "name": self.checkpoint.name,
            "fingerprint": self.checkpoint.fingerprint,
            "max_length": self.max_length,
            "precision": self.precision,
            "normalization": dataclasses.asdict(self.checkpoint.vocabulary.normalization),
            "long_texts": self.long_texts,
            **{key: value for key, value in optional.items() if value},
        }
