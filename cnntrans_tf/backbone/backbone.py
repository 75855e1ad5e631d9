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
from cnntrans_tf.backbone.feature_names import DEFAULT_FEATURES, Feature
from cnntrans_tf.backbone.precision import PRECISIONS, check_precision, resolve_precision
from cnntrans_tf.data.examples import Examples, encode_text
from cnntrans_tf.errors import InputError, unknown_name

if TYPE_CHECKING:
    from cnntrans_tf.backbone.encoder import Encoder
    from cnntrans_tf.backbone.tokenizer import Tokenizer

_SHORTEST = 5  # [CLS], two [SEP] and a token of each text.
LONG_TEXTS = ("truncate", "windows")
MOST_WINDOWS = 64


@dataclasses.dataclass(frozen=True)
class Batch:
    """Some rows' features, padded where they are tokens, and their lengths before truncation."""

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
        long_texts: str = "truncate",
    ) -> None:
        check_precision(precision)
        if long_texts not in LONG_TEXTS:
            raise unknown_name("way with long texts", long_texts, LONG_TEXTS)
        self.long_texts = long_texts
        self.windows = MOST_WINDOWS if long_texts == "windows" else 1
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
    def most_tokens(self) -> int:
        """In one row, over all its windows."""
        return self.max_length * self.windows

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
            "normalization": dataclasses.asdict(self.checkpoint.vocabulary.normalization),
            "long_texts": self.long_texts,
        }

    @property
    def tokenizer(self) -> "Tokenizer":
        return _tokenizer(self.checkpoint, self.max_length, self.windows)

    @property
    def encoder(self) -> "Encoder":
        """The frozen encoder, shared by the whole process."""
        return _load(self.checkpoint, self.precision)[0]

    def feature(self, name: str) -> Feature:
        return Feature.parse(name, self.checkpoint.architecture.num_layers)

    def count_tokens(self, examples: Examples) -> np.ndarray:
        """Each row's token count before truncation."""
        return self._tokenize(examples).full_lengths.numpy()

    def token_ids(self, examples: Examples) -> list[np.ndarray]:
        """The `ids` feature of each row, without padding."""
        ids, segments, lengths, _ = (part.numpy() for part in self._tokenize(examples))
        return np.split(np.stack([ids, segments], axis=1), np.cumsum(lengths)[:-1])

    def compute(
        self, names: Sequence[str], ids: Any, segments: Any, lengths: Any
    ) -> dict[str, Any]:
        """Packed tokens to features, in graph ops. Only the layers that they need are run."""
        from cnntrans_tf.backbone.computing import compute_features

        needed = any(self.feature(name).depth for name in names)
        features = {name: self.feature(name) for name in names}
        encoder, window = self.encoder if needed else None, self.max_length * (self.windows > 1)
        return compute_features(encoder, features, (ids, segments, lengths), window)

    def forward(self, names: Sequence[str]) -> Callable[..., dict[str, Any]]:
        """`compute`, traced once for the whole process."""
        import tensorflow as tf

        if not any(self.feature(name).depth for name in names):
            return functools.partial(self.compute, names)
        traces = _load(self.checkpoint, self.precision)[1]
        if (key := (self.windows > 1 and self.max_length, *names)) not in traces:
            function = tf.function(lambda *tokens: self.compute(names, *tokens), autograph=False)
            traces[key] = function.get_concrete_function(*[tf.TensorSpec([None], tf.int32)] * 3)
        return traces[key]

    def run(self, examples: Examples, names: Sequence[str] = DEFAULT_FEATURES) -> Iterator[Batch]:
        """Computes every row, in batches of like length."""
        forward = self.forward(names)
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

        if self.windows > 1 and examples.pairs is not None:
            raise InputError("Windows are for single texts. For pairs, use --long-texts truncate.")
        columns = [column for column in (examples.texts, examples.pairs) if column is not None]
        texts = [tf.constant(list(map(encode_text, column)), tf.string) for column in columns]
        return self.tokenizer(*texts)


@functools.lru_cache(maxsize=2)
def _tokenizer(checkpoint: Checkpoint, max_length: int, windows: int) -> "Tokenizer":
    from cnntrans_tf.backbone.tokenizer import Tokenizer

    return Tokenizer(checkpoint.vocabulary, max_length, windows)


@functools.lru_cache(maxsize=1)
def _load(checkpoint: Checkpoint, precision: str) -> tuple["Encoder", dict[tuple[Any, ...], Any]]:
    """The encoder, and a place for its traces that is freed with it."""
    import tensorflow as tf

    from cnntrans_tf.backbone.loading import load_encoder

    with tf.init_scope():  # The first use may be inside a trace.
        return load_encoder(checkpoint, precision), {}
