"""A checkpoint with its settings: the thing that turns texts into features."""

import copy
import dataclasses
import functools
import math
import os
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from cnntrans_tf.backbone.checkpoint import DEFAULT_BACKBONE, Checkpoint, find_checkpoint
from cnntrans_tf.backbone.feature_names import DEFAULT_FEATURES, Feature
from cnntrans_tf.backbone.lanes import Lanes, cpu_streams
from cnntrans_tf.backbone.precision import PRECISIONS, check_precision, resolve_precision
from cnntrans_tf.backbone.runner import CPU_BUDGET, Batch, Runner
from cnntrans_tf.data.examples import Examples, encode_text
from cnntrans_tf.errors import InputError, unknown_name
from cnntrans_tf.placement import Placement

if TYPE_CHECKING:
    from cnntrans_tf.backbone.encoder import Encoder
    from cnntrans_tf.backbone.tokenizer import Tokenizer

_SHORTEST = 5  # [CLS], two [SEP] and a token of each text.
LONG_TEXTS = ("truncate", "windows")
MOST_WINDOWS = 64
_NARROW = 128


class Backbone:
    """Making one finds and checks the files. The weights load when a row has to be computed.

    `layers` keeps only the first ones. Batches are dealt out among the `strategy`'s devices.
    """

    def __init__(
        self,
        name: str | os.PathLike[str] = DEFAULT_BACKBONE,
        max_length: int | None = None,
        precision: str = "auto",
        long_texts: str = "truncate",
        layers: int | str | None = None,
        strategy: Any = "auto",
    ) -> None:
        check_precision(precision)
        self.placement = Placement(strategy)
        if long_texts not in LONG_TEXTS:
            raise unknown_name("way with long texts", long_texts, LONG_TEXTS)
        self.long_texts = long_texts
        self.windows = MOST_WINDOWS if long_texts == "windows" else 1
        self.checkpoint = find_checkpoint(name)
        if layers is not None:
            self.checkpoint = self.checkpoint.cut(layers)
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
        return resolve_precision(self.requested_precision, self._avoids_gpu)

    @property
    def _avoids_gpu(self) -> bool:
        """Known from the request alone, since asking for the devices would start TensorFlow."""
        return ":CPU" in str(self.placement.request).upper()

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

    def with_layers(self, layers: int) -> "Backbone":
        other = copy.copy(self)
        other.checkpoint = self.checkpoint.cut(layers)
        return other

    @property
    def layers(self) -> int | None:
        """How many are run, or None for all."""
        return self.shape[0] if self.shape[0] < self.checkpoint.depth else None

    def describe(self) -> dict[str, Any]:
        """All that decides a feature's values, as JSON."""
        return {
            "name": self.checkpoint.name,
            "fingerprint": self.checkpoint.fingerprint,
            "max_length": self.max_length,
            "precision": self.precision,
            "normalization": dataclasses.asdict(self.checkpoint.vocabulary.normalization),
            "long_texts": self.long_texts,
            **({"layers": self.layers} if self.layers else {}),
        }

    @property
    def tokenizer(self) -> "Tokenizer":
        self.placement.start()
        return _tokenizer(self.checkpoint, self.max_length, self.windows)

    @property
    def encoder(self) -> "Encoder":
        """The frozen encoder, shared by the whole process."""
        return self._loaded("")[0]

    def feature(self, name: str) -> Feature:
        return Feature.parse(name, self.checkpoint.architecture.num_layers)

    def count_tokens(self, examples: Examples) -> np.ndarray:
        """Each row's token count before truncation."""
        return self.tokenize(examples).full_lengths

    def token_ids(self, examples: Examples) -> list[np.ndarray]:
        """The `ids` feature of each row, without padding."""
        ids, segments, lengths, _ = self.tokenize(examples)
        return np.split(np.stack([ids, segments], axis=1), np.cumsum(lengths)[:-1])

    def compute(
        self, names: Sequence[str], ids: Any, segments: Any, lengths: Any, device: str = ""
    ) -> dict[str, Any]:
        """Packed tokens to features, in graph ops. Only the layers that they need are run."""
        from cnntrans_tf.backbone.computing import compute_features

        features = {name: self.feature(name) for name in names}
        needed = any(feature.depth for feature in features.values())
        encoder = self._loaded(device)[0] if needed else None
        window = self.max_length * (self.windows > 1)
        return compute_features(encoder, features, (ids, segments, lengths), window)

    def forward(self, names: Sequence[str], device: str = "") -> Callable[..., dict[str, Any]]:
        """`compute`, traced once for the whole process."""
        import tensorflow as tf

        if not any(self.feature(name).depth for name in names):
            return functools.partial(self.compute, names)
        traces = self._loaded(device)[1]
        if (key := (self.windows > 1 and self.max_length, *names)) not in traces:

            def placed(*tokens: tf.Tensor) -> dict[str, Any]:
                with tf.device(device):
                    return self.compute(names, *tokens, device=device)  # type: ignore[misc]

            specs = [tf.TensorSpec([None], tf.int32)] * 3
            traces[key] = tf.function(placed, autograph=False).get_concrete_function(*specs)
        return traces[key]

    def runner(self, names: Sequence[str] = DEFAULT_FEATURES, tokens: float = math.inf) -> Runner:
        """It loads the weights, on each device. `tokens` is about how many it will be given."""
        on_gpu = self.placement.on_gpu and self.precision != "int8"
        devices = ("",) if self.precision == "int8" else self.placement.devices
        forwards = [self.forward(names, device) for device in devices]
        # Lanes take a moment to set up, and gain nothing on one batch or on very narrow layers.
        worth = (
            tokens >= cpu_streams() * CPU_BUDGET and self.shape[1] >= _NARROW and cpu_streams() > 1
        )
        if worth and not on_gpu and len(devices) == 1 and any(self.feature(n).depth for n in names):
            traces = self._loaded(devices[0])[1]
            if (key := (Lanes, forwards[0])) not in traces:
                traces[key] = Lanes(forwards[0])
            forwards = [traces[key]] * cpu_streams()
        else:  # A second batch fills the first one's gaps.
            forwards *= 2
        return Runner(forwards, f"{self.checkpoint.name} in {self.precision}", on_gpu)

    def run(self, examples: Examples, names: Sequence[str] = DEFAULT_FEATURES) -> Iterator[Batch]:
        """Computes every row, in batches of like length."""
        tokens = self.tokenize(examples)
        return self.runner(names, len(tokens.ids)).run([tokens])

    def _loaded(self, device: str) -> tuple[Any, dict[tuple[Any, ...], Any]]:
        """The encoder, and a place for its traces that is freed with it."""
        import tensorflow as tf

        loaded = _loaded(self.checkpoint, self.precision)
        if device not in loaded:
            from cnntrans_tf.backbone.int8 import Int8Encoder
            from cnntrans_tf.backbone.loading import load_encoder

            with tf.init_scope(), tf.device(device):  # The first use may be inside a trace.
                if self.precision == "int8":
                    loaded[device] = Int8Encoder(self.checkpoint), {}
                else:
                    loaded[device] = load_encoder(self.checkpoint, self.precision), {}
        return loaded[device]

    def tokenize(self, examples: Examples) -> Any:
        """`Tokens` of NumPy arrays."""
        import tensorflow as tf

        if self.windows > 1 and examples.pairs is not None:
            raise InputError("Windows are for single texts. For pairs, use --long-texts truncate.")
        tokenizer = self.tokenizer  # Before any other op, since it starts the strategy.
        columns = [column for column in (examples.texts, examples.pairs) if column is not None]
        texts = [tf.constant(list(map(encode_text, column)), tf.string) for column in columns]
        return tf.nest.map_structure(np.asarray, tokenizer(*texts))


@functools.lru_cache(maxsize=2)
def _tokenizer(checkpoint: Checkpoint, max_length: int, windows: int) -> "Tokenizer":
    from cnntrans_tf.backbone.tokenizer import Tokenizer

    return Tokenizer(checkpoint.vocabulary, max_length, windows)


@functools.lru_cache(maxsize=1)
def _loaded(checkpoint: Checkpoint, precision: str) -> dict[str, Any]:
    """By device. Only the last backbone's are kept."""
    return {}
