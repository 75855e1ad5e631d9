"""A checkpoint with its settings: the thing that turns texts into features."""

import copy
import dataclasses
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from cnntrans_tf.backbone.batching import length_batches
from cnntrans_tf.backbone.checkpoint import DEFAULT_BACKBONE, Checkpoint, find_checkpoint
from cnntrans_tf.backbone.precision import PRECISIONS, check_precision, resolve_precision
from cnntrans_tf.data.examples import Examples, encode_text
from cnntrans_tf.errors import InputError

if TYPE_CHECKING:
    from cnntrans_tf.backbone.encoder import Encoder
    from cnntrans_tf.backbone.tokenizer import Tokenizer

FEATURES = ("cls", "mean")
_SHORTEST = 5  # [CLS], two [SEP] and a token of each text.


@dataclasses.dataclass(frozen=True)
class Batch:
    """The float16 features of some rows, and those rows' token counts before truncation."""

    rows: np.ndarray
    features: dict[str, np.ndarray]
    full_lengths: np.ndarray


class Backbone:
    """Making one finds and checks the files. The weights load when a row has to be computed."""

    def __init__(
        self,
        name: str | os.PathLike[str] = DEFAULT_BACKBONE,
        max_length: int | None = None,
        precision: str = "auto",
    ) -> None:
        check_precision(precision)
        self.checkpoint = find_checkpoint(name)
        limit = self.checkpoint.architecture.max_sequence_length
        self.max_length = min(limit, 512) if max_length is None else max_length
        if self.max_length not in range(_SHORTEST, limit + 1):
            raise InputError(
                f"The maximum length must be from {_SHORTEST} to {limit} tokens for "
                f"{self.checkpoint.name}, not {max_length!r}."
            )
        self.requested_precision = precision

    @property
    def precision(self) -> str:
        return resolve_precision(self.requested_precision)

    @property
    def accepted_precisions(self) -> tuple[str, ...]:
        """Whose cached rows will do, the most exact first. `auto` also takes more exact ones."""
        if self.requested_precision == "auto":
            return PRECISIONS[: PRECISIONS.index(self.precision) + 1]
        return (self.precision,)

    @property
    def shape(self) -> tuple[int, int]:
        """Layers and width: the shape of one row's feature."""
        return self.checkpoint.architecture.num_layers, self.checkpoint.architecture.hidden_dim

    def with_precision(self, precision: str) -> "Backbone":
        check_precision(precision)
        other = copy.copy(self)
        other.requested_precision = precision
        return other

    def describe(self) -> dict[str, Any]:
        """All that decides a feature's values, as JSON."""
        return {
            "name": self.checkpoint.name,
            "fingerprint": self.checkpoint.fingerprint,
            "max_length": self.max_length,
            "precision": self.precision,
            "normalization": dataclasses.asdict(self.checkpoint.normalization),
        }

    @property
    def tokenizer(self) -> "Tokenizer":
        return _tokenizer(self.checkpoint, self.max_length)

    @property
    def encoder(self) -> "Encoder":
        return self.load()[0]

    def load(self) -> tuple["Encoder", Callable[..., Any]]:
        """The encoder and its traced forward pass, shared by the whole process."""
        return _load(self.checkpoint, self.precision)

    def count_tokens(self, examples: Examples) -> np.ndarray:
        """Each row's token count before truncation."""
        return self._tokenize(examples).full_lengths.numpy()

    def run(self, examples: Examples) -> Iterator[Batch]:
        """Computes every row, in batches of like length."""
        _, forward = self.load()
        ids, segments, lengths, full_lengths = (part.numpy() for part in self._tokenize(examples))
        ends = np.cumsum(lengths)
        for rows in length_batches(lengths):
            tokens = np.concatenate([np.arange(ends[r] - lengths[r], ends[r]) for r in rows])
            outputs = forward(ids[tokens], segments[tokens], lengths[rows])
            features = {name: value.numpy() for name, value in outputs.items()}
            if not all(np.isfinite(value).all() for value in features.values()):
                raise InputError(
                    f"{self.checkpoint.name} gave values that are not finite in {self.precision}. "
                    "Use the precision float32, and check the backbone's weights if that fails."
                )
            yield Batch(rows, features, full_lengths[rows])

    def _tokenize(self, examples: Examples) -> Any:
        import tensorflow as tf

        columns = [column for column in (examples.texts, examples.pairs) if column is not None]
        texts = [tf.constant(list(map(encode_text, column)), tf.string) for column in columns]
        return self.tokenizer(*texts)


def stack_features(
    encoder: "Encoder", ids: Any, segments: Any, lengths: Any, names: Sequence[str] = FEATURES
) -> dict[str, Any]:
    """Features in the cache's float16, so that a head sees in service what it saw in training."""
    import tensorflow as tf

    outputs = encoder({"ids": ids, "segments": segments, "lengths": lengths})
    return {name: tf.cast(outputs[name], tf.float16) for name in names}


@functools.lru_cache(maxsize=2)
def _tokenizer(checkpoint: Checkpoint, max_length: int) -> "Tokenizer":
    from cnntrans_tf.backbone.tokenizer import Tokenizer

    return Tokenizer(checkpoint.vocabulary, checkpoint.normalization, max_length)


@functools.lru_cache(maxsize=1)
def _load(checkpoint: Checkpoint, precision: str) -> tuple["Encoder", Callable[..., Any]]:
    import tensorflow as tf

    from cnntrans_tf.backbone.loading import load_encoder

    encoder = load_encoder(checkpoint, precision)
    forward = tf.function(lambda *tokens: stack_features(encoder, *tokens), autograph=False)
    return encoder, forward.get_concrete_function(*[tf.TensorSpec([None], tf.int32)] * 3)
