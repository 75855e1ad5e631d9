"""Running a backbone in TensorFlow. Equal backbones share their weights and traces."""

import functools
import itertools
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

import cnntrans_tf as ct
from cnntrans_tf.backbone import batching
from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.backbone.checkpoint import Checkpoint
from cnntrans_tf.backbone.computing import compute_features
from cnntrans_tf.backbone.encoder import Encoder
from cnntrans_tf.backbone.feature_names import DEFAULT_FEATURES
from cnntrans_tf.backbone.lanes import Forward, Lanes
from cnntrans_tf.backbone.loading import load_encoder
from cnntrans_tf.backbone.planning import planner_for
from cnntrans_tf.backbone.runner import Runner
from cnntrans_tf.backbone.tokenizers.tokenizer import Tokenizer, Tokens
from cnntrans_tf.data import Examples
from cnntrans_tf.data.examples import encode_text
from cnntrans_tf.errors import InputError
from cnntrans_tf.runtime.plan import Plan
from cnntrans_tf.runtime.precision import prefers_transposed

_lock = threading.RLock()  # Over loading and tracing.


class Engine:
    def __init__(self, backbone: Backbone) -> None:
        self.backbone = backbone
        settings = backbone.max_length, backbone.windows, backbone.prompt or ""
        with _lock:
            if "tokenizer" not in backbone.held:
                backbone.held["tokenizer"] = _tokenizer(backbone.checkpoint, *settings)
        self.tokenizer: Tokenizer = backbone.held["tokenizer"]

    def tokenize(self, examples: Examples) -> Iterator[Tokens]:
        """NumPy arrays, for one chunk of rows after another."""
        if self.backbone.windows > 1 and examples.pairs is not None:
            raise InputError("Windows are for single texts. For pairs, use --long-texts truncate.")
        for start in range(0, len(examples), batching.CHUNK_ROWS):
            stop = start + batching.CHUNK_ROWS
            columns = [texts[start:stop] for texts in examples.text_columns]
            sizes = np.sum([list(map(len, texts)) for texts in columns], axis=0)
            parts = [
                self.tokenizer.traced(*(_as_tensor(texts[rows]) for texts in columns))
                for rows in batching.character_batches(sizes)
            ]
            yield Tokens(*map(np.concatenate, zip(*parts, strict=True)))

    def count_tokens(self, examples: Examples) -> np.ndarray:
        """Each row's token count before truncation."""
        return np.concatenate([tokens.full_lengths for tokens in self.tokenize(examples)])

    def token_ids(self, examples: Examples) -> list[np.ndarray]:
        """The `ids` feature of each row, without padding."""
        return [
            row
            for ids, segments, lengths, _ in self.tokenize(examples)
            for row in np.split(np.stack([ids, segments], axis=1), np.cumsum(lengths)[:-1])
        ]

    def encoder(self, device: str = "") -> Encoder:
        """The frozen encoder."""
        checkpoint, precision = self.backbone.checkpoint, self.backbone.precision

        def load() -> "Encoder | ct.backbone.int8.Int8Encoder":
            with tf.device(device):
                if precision == "int8":
                    return ct.backbone.int8.Int8Encoder(checkpoint)
                transposed = not self.backbone.placement.on_gpu and prefers_transposed(precision)
                return load_encoder(checkpoint, precision, transposed)

        return self._shared(("encoder", device), load)

    def untraced(self, names: Sequence[str], device: str = "") -> Forward:
        """From packed tokens to features, in graph ops that run only the layers they need.

        Call it outside any trace. One that loaded the weights would hold on to all of them.
        """
        features = {name: self.backbone.feature(name) for name in names}
        encoder = self.encoder(device) if self._needs_layers(names) else None
        window = self.backbone.max_length if self.backbone.windows > 1 else 0

        def forward(*tokens: tf.Tensor) -> dict[str, tf.Tensor]:
            with tf.device(device):
                return compute_features(encoder, features, tokens, window)

        return forward

    def forward(self, names: Sequence[str], device: str = "") -> Forward:
        if not self._needs_layers(names):
            return self.untraced(names)

        def trace() -> Forward:
            function = tf.function(self.untraced(names, device), autograph=False)
            return function.get_concrete_function(*[tf.TensorSpec([None], tf.int32)] * 3)

        windows = self.backbone.max_length if self.backbone.windows > 1 else None
        return self._shared(("trace", device, windows, *names), trace)

    def run(self, examples: Examples, names: Sequence[str] = DEFAULT_FEATURES) -> Runner:
        """Computes every row, in batches of like length. The weights load before it returns."""
        return self.run_tokens(self.tokenize(examples), len(examples), names)

    def run_tokens(self, chunks: Iterator[Tokens], rows: int, names: Sequence[str]) -> Runner:
        backbone = self.backbone
        first = next(chunks)
        devices = ("",) if backbone.precision == "int8" else backbone.placement.devices
        on_devices = [self.forward(names, device) for device in devices]
        runs_layers = self._needs_layers(names)

        def forwards(plan: Plan) -> list[Forward]:
            if plan.lanes and runs_layers and backbone.precision != "int8":
                make = functools.partial(Lanes, on_devices[0], plan.batches)
                return [self._shared(("lanes", on_devices[0], plan.batches), make)] * plan.batches
            return list(itertools.islice(itertools.cycle(on_devices), plan.batches))

        planner = planner_for(backbone, rows if runs_layers else 0, first.lengths.mean())
        name = f"{backbone.checkpoint.name} in {backbone.precision}"
        return Runner(itertools.chain([first], chunks), forwards, planner, name)

    def _needs_layers(self, names: Sequence[str]) -> bool:
        return any(self.backbone.feature(name).depth for name in names)

    def _shared(self, key: tuple[object, ...], make: Callable[[], Any]) -> Any:
        with _lock:
            backbone = self.backbone
            if "loaded" not in backbone.held:
                backbone.held["loaded"] = _latest(backbone.checkpoint, backbone.precision)
            loaded = backbone.held["loaded"]
            if key not in loaded:
                loaded[key] = make()
            return loaded[key]


def _as_tensor(texts: Sequence[str]) -> tf.Tensor:
    starts = (text[: batching.CHUNK_CHARACTERS] for text in texts)
    return tf.constant(list(map(encode_text, starts)), tf.string)


@functools.lru_cache(maxsize=4)
def _tokenizer(checkpoint: Checkpoint, max_length: int, windows: int, prompt: str) -> Tokenizer:
    return Tokenizer(checkpoint.vocabulary, max_length, windows, prompt)


class _Loaded(dict[tuple[object, ...], Any]):
    """A plain dictionary cannot be referred to weakly."""


_alive: weakref.WeakValueDictionary[tuple[Checkpoint, str], _Loaded] = weakref.WeakValueDictionary()


@functools.lru_cache(maxsize=1)
def _latest(checkpoint: Checkpoint, precision: str) -> _Loaded:
    """Beside those that a backbone holds, the latest is kept for the next job."""
    return _alive.setdefault((checkpoint, precision), _Loaded())
