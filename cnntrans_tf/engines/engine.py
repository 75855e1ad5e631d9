"""`Engine`: what runs a frozen backbone, and choosing one."""

import abc
import collections
import dataclasses
import functools
import pkgutil
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.backbone.feature_names import DEFAULT_FEATURES, Feature, from_alone, split_passes
from cnntrans_tf.backbone.tokenizer import Tokens
from cnntrans_tf.data.examples import Examples
from cnntrans_tf.errors import InputError
from cnntrans_tf.runtime.cpu import overlapped
from cnntrans_tf.runtime.placement import Placement
from cnntrans_tf.runtime.settings import Runtime

Forward = Callable[[Tokens], dict[Feature, np.ndarray]]
_Piece = tuple[np.ndarray, Tokens, dict[str, np.ndarray]]  # Rows, and the features known so far.
_CLASSES = {
    "tensorflow": "cnntrans_tf.engines.tensorflow:TensorFlowEngine",
    "onnxruntime": "cnntrans_tf.engines.onnx_runtime:OnnxRuntimeEngine",
    "openvino": "cnntrans_tf.engines.open_vino:OpenVinoEngine",
}
CPU_BATCH_TOKENS = 512  # Enough for full speed, and little enough to stay in a core's cache.
_KEPT_PASSES = 3  # Each may hold its own copy of the weights.


@dataclasses.dataclass(frozen=True)
class Batch:
    """Some rows' features, padded where they are tokens, and their lengths before truncation."""

    rows: np.ndarray
    features: dict[str, np.ndarray]
    full_lengths: np.ndarray


class Engine(abc.ABC):
    """The weights load when they are first needed. Threads may share it.

    Features are in the cache's float16, so that a head sees in service what it saw in training.
    A row of several windows has their mean as its stacks, weighted by length, and their token
    states end to end.
    """

    def __init__(self, backbone: Backbone, precision: str, placement: Placement) -> None:
        self.backbone = backbone
        self.precision = precision
        self.placement = placement
        self._lock = threading.RLock()
        self._passes: dict[frozenset[Feature], Forward] = {}

    @property
    @abc.abstractmethod
    def streams(self) -> int:
        """How many batches run at once."""

    @abc.abstractmethod
    def batches(self, lengths: np.ndarray) -> list[np.ndarray]:
        """The row numbers of each batch, for rows of these lengths."""

    @abc.abstractmethod
    def load(self, features: Sequence[Feature]) -> Forward:
        """The forward pass for one of its `batches`. It runs only the layers that it needs."""

    def run(self, examples: Examples, names: Sequence[str] = DEFAULT_FEATURES) -> Iterator[Batch]:
        return self.run_tokens(self.backbone.tokenizer.chunks(examples), names)

    def run_tokens(self, chunks: Iterable[Tokens], names: Sequence[str]) -> Iterator[Batch]:
        """Every row, numbered through all the chunks. The weights load before it returns."""
        wanted = {name: self.backbone.feature(name) for name in names}
        features, mean = split_passes(wanted)
        forward = self._loaded({feature for feature in features.values() if feature.depth})

        def pieces() -> Iterator[_Piece]:
            first = 0
            for tokens in chunks:
                alone = from_alone(wanted, self._means_apart(tokens, mean)) if mean else {}
                for rows in self.batches(tokens.lengths):
                    known = {name: values[rows] for name, values in alone.items()}
                    yield first + rows, tokens.take(rows), known
                first += len(tokens.lengths)

        def compute(piece: _Piece) -> Batch:
            rows, tokens, known = piece
            values = forward(tokens)
            if not all(np.isfinite(value).all() for value in values.values()):
                raise InputError(
                    f"{self.backbone.checkpoint.name} in {self.precision} gave values that are not "
                    "finite. Use the precision float32, and check its weights if that fails."
                )
            named = {
                name: values[feature] if feature.depth else tokens.padded()
                for name, feature in features.items()
            }
            return Batch(rows, named | known, tokens.full_lengths)

        return overlapped(compute, pieces(), self.streams)

    def _means_apart(self, pairs: Tokens, mean: Feature) -> list[np.ndarray]:
        texts = pairs.apart(self.backbone.tokenizer.vocabulary.rules.template)
        name = f"mean_{mean.depth}"
        result = np.empty((len(texts.lengths), mean.depth, self.backbone.shape[1]), np.float16)
        for batch in self.run_tokens([texts], [name]):
            result[batch.rows] = batch.features[name]
        return np.split(result, 2)

    def _loaded(self, features: set[Feature]) -> Forward:
        """A pass that is loaded already will do, if it makes these features and runs no deeper."""
        if not features:
            return lambda tokens: {}
        depth = max(feature.depth for feature in features)
        with self._lock:
            shallow = (made for made in self._passes if all(f.depth <= depth for f in made))
            key = next((made for made in shallow if features <= made), None)
            if key is None:
                key = frozenset(features)
                for oldest in list(self._passes)[: 1 - _KEPT_PASSES]:
                    del self._passes[oldest]
                self._passes[key] = self.load(sorted(features, key=str))
            return self._passes[key]


def join_padded(parts: Sequence[np.ndarray], padding: int = 0) -> np.ndarray:
    """One feature of several batches, whose rows may differ in length."""
    if len(parts) == 1:
        return parts[0]
    longest = max(part.shape[1] for part in parts)
    pad = functools.partial(np.pad, constant_values=padding)
    return np.concatenate([pad(x, [(0, 0), (0, longest - x.shape[1]), (0, 0)]) for x in parts])


_alive: weakref.WeakValueDictionary[tuple[object, ...], Engine] = weakref.WeakValueDictionary()
_latest: collections.deque[Engine] = collections.deque(maxlen=1)  # It is kept for the next job.


def open_engine(backbone: Backbone, runtime: Runtime) -> Engine:
    """Equal backbones share one, and so its weights."""
    name, precision = runtime.engine_and_precision
    if name == "tensorflow":
        runtime.placement.start()
    key = backbone, name, precision, runtime.placement.devices
    engine = _alive.get(key)
    if engine is None:
        engine = pkgutil.resolve_name(_CLASSES[name])(backbone, precision, runtime.placement)
        _alive[key] = engine
    _latest.append(engine)
    return engine
