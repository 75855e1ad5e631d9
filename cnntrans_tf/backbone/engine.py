"""Running a backbone in TensorFlow. Its weights and traces are shared by the whole process."""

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
from cnntrans_tf.backbone.batching import Batch
from cnntrans_tf.backbone.checkpoint import Checkpoint
from cnntrans_tf.backbone.computing import compute_features
from cnntrans_tf.backbone.encoder import Encoder
from cnntrans_tf.backbone.feature_names import DEFAULT_FEATURES
from cnntrans_tf.backbone.loading import load_encoder
from cnntrans_tf.backbone.runner import CPU_BUDGET, Runner
from cnntrans_tf.backbone.streams import Forward, InferenceStreams
from cnntrans_tf.backbone.tokenizers.tokenizer import Tokenizer, Tokens
from cnntrans_tf.data import Examples
from cnntrans_tf.data.examples import encode_text
from cnntrans_tf.errors import InputError
from cnntrans_tf.runtime.threads import cpu_streams

_MIN_STREAM_WIDTH = 128
_lock = threading.RLock()  # Over loading and tracing.


class Engine:
    def __init__(self, backbone: Backbone) -> None:
        self.backbone = backbone
        settings = backbone.max_length, backbone.windows, backbone.prompt or ""
        with _lock:
            self.tokenizer = _tokenizer(backbone.checkpoint, *settings)

    def tokenize(self, examples: Examples) -> Iterator[Tokens]:
        """NumPy arrays, for one chunk of rows after another."""
        if self.backbone.windows > 1 and examples.pairs is not None:
            raise InputError("Windows are for single texts. For pairs, use --long-texts truncate.")
        for start in range(0, len(examples), batching.CHUNK_ROWS):
            chunks = (texts[start : start + batching.CHUNK_ROWS] for texts in examples.text_columns)
            columns = [tf.constant(list(map(encode_text, texts)), tf.string) for texts in chunks]
            yield tf.nest.map_structure(np.asarray, self.tokenizer.traced(*columns))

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
                return load_encoder(checkpoint, precision)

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

    def run(self, examples: Examples, names: Sequence[str] = DEFAULT_FEATURES) -> Iterator[Batch]:
        """Computes every row, in batches of like length. The weights load before it returns."""
        chunks = self.tokenize(examples)
        first = next(chunks)
        return self.runner(names, len(first.ids)).run(itertools.chain([first], chunks))

    def runner(self, names: Sequence[str], tokens: float) -> Runner:
        """Batches are dealt out among the devices. `tokens` is about how many it will be given."""
        backbone, streams = self.backbone, cpu_streams()
        on_gpu = backbone.placement.on_gpu and backbone.precision != "int8"
        devices = ("",) if backbone.precision == "int8" else backbone.placement.devices
        forwards = [self.forward(names, device) for device in devices]
        # Streams take a moment to set up, and gain nothing on one batch or on very narrow layers.
        # In bfloat16 they lose.
        large = tokens >= streams * CPU_BUDGET and backbone.shape[1] >= _MIN_STREAM_WIDTH
        suits = not on_gpu and len(devices) == 1 and backbone.precision != "bfloat16"
        if large and suits and streams > 1 and self._needs_layers(names):
            make = functools.partial(InferenceStreams, forwards[0])
            forwards = [self._shared(("streams", forwards[0]), make)] * streams
        else:  # A second batch fills the first one's gaps.
            forwards *= 2
        return Runner(forwards, f"{backbone.checkpoint.name} in {backbone.precision}", on_gpu)

    def loaded(self) -> "_Loaded":
        """Its weights and traces so far. The latest backbone's are kept, and any that are held."""
        with _lock:
            return _latest(self.backbone.checkpoint, self.backbone.precision)

    def _needs_layers(self, names: Sequence[str]) -> bool:
        return any(self.backbone.feature(name).depth for name in names)

    def _shared(self, key: tuple[object, ...], make: Callable[[], Any]) -> Any:
        with _lock:
            loaded = self.loaded()
            if key not in loaded:
                loaded[key] = make()
            return loaded[key]


@functools.lru_cache(maxsize=4)
def _tokenizer(checkpoint: Checkpoint, max_length: int, windows: int, prompt: str) -> Tokenizer:
    return Tokenizer(checkpoint.vocabulary, max_length, windows, prompt)


class _Loaded(dict[tuple[object, ...], Any]):
    """A plain dictionary cannot be referred to weakly."""


_alive: weakref.WeakValueDictionary[tuple[Checkpoint, str], _Loaded] = weakref.WeakValueDictionary()


@functools.lru_cache(maxsize=1)
def _latest(checkpoint: Checkpoint, precision: str) -> _Loaded:
    return _alive.setdefault((checkpoint, precision), _Loaded())
