"""One data set's view of the cache."""

import dataclasses
import hashlib
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.backbone.batching import length_batches
from cnntrans_tf.data.examples import Examples, as_labels
from cnntrans_tf.data.splits import fold_rows, split_rows
from cnntrans_tf.errors import InputError, unknown_name
from cnntrans_tf.hashing import digest
from cnntrans_tf.records.filling import ExtractionReport
from cnntrans_tf.records.sources import Source, StackSource, TokenSource, open_sources
from cnntrans_tf.records.spec import FeatureSpec
from cnntrans_tf.records.store import FeatureStore

if TYPE_CHECKING:
    import tensorflow as tf


# Rows of like length share a batch. They are sorted within this many batches, by lengths that are
# blurred a little, so that a small data set does not give the same batches on every pass.
_POOL_BATCHES = 32
_BLUR = 0.15
_READ_ROWS = 256


@dataclasses.dataclass(frozen=True)
class Origin:
    """How features were made, which a head trained on them needs in order to take raw text."""

    store: FeatureStore
    examples: Examples
    report: ExtractionReport


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Features:
    """Row keys, labels and access to their features. Splits and folds are views, not copies.

    `labels` are places in `spec.classes`, with -1 for a label that is not among them. Where a row
    may have several, they are a 0/1 matrix, with one more column for those.
    """

    spec: FeatureSpec
    keys: np.ndarray
    labels: np.ndarray | None
    sources: dict[str, Source]  # By stored name, and shared by all views.
    rows: np.ndarray  # Places in the sources, which are the rows' numbers in the input.
    origin: Origin | None = None

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], labels: Any) -> "Features":
        """Features made elsewhere, each `[rows, layers, hidden]`. They are kept as float16."""
        classes, numbers = np.unique(as_labels(labels), return_inverse=True)
        shapes = {np.shape(array) for array in arrays.values()}
        shape = min(shapes, default=())
        if len(shapes) != 1 or len(shape) != 3 or shape[0] != len(numbers):
            raise InputError(
                f"Expected arrays of one shape, [{len(numbers)} rows, layers, hidden], "
                f"but received {sorted(shapes)}."
            )
        sources: dict[str, Source] = {
            name: StackSource(np.asarray(array, np.float16)) for name, array in arrays.items()
        }
        rows = np.arange(len(numbers))
        spec = FeatureSpec(shape[1], shape[2], classes.tolist())
        return cls(spec, rows.astype("S32"), numbers.astype(np.int32), sources, rows)

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        return f"<Features: {len(self)} rows of {self.spec.shape}, {self.spec.num_classes} classes>"

    @property
    def classes(self) -> tuple[Any, ...]:
        return self.spec.classes

    @property
    def backbone(self) -> Backbone | None:
        return self.origin.store.backbone if self.origin else None

    @property
    def report(self) -> ExtractionReport | None:
        """What the extraction that these rows came from computed, found cached and truncated."""
        return self.origin.report if self.origin else None

    @property
    def targets(self) -> np.ndarray:
        """`labels`, for work that cannot do without them."""
        if self.labels is None:
            raise InputError("These features have no labels. Pass labels to `extract`.")
        return self.labels[:, :-1] if self.spec.multi_label else self.labels

    @property
    def units(self) -> np.ndarray:
        """Rows with the same value repeat a text or share a group, and are never split up."""
        return self.origin.examples.units[self.rows] if self.origin else self.keys

    def known(self) -> "Features":
        """The rows that a loss can be computed on: those whose label is among the classes."""
        return self if self.spec.multi_label else self.take(self.targets >= 0)

    def take(self, rows: Any) -> "Features":
        """A view of some rows, chosen by numbers, a slice or a mask."""
        labels = None if self.labels is None else self.labels[rows]
        return dataclasses.replace(self, keys=self.keys[rows], labels=labels, rows=self.rows[rows])

    def split(self, fraction: float = 0.1, seed: int = 0) -> tuple["Features", "Features"]:
        """Rows to train on, and `fraction` held out: stratified, with repeats on one side."""
        kept, held = split_rows(self.units, self.strata(), fraction, seed)
        return self.take(kept), self.take(held)

    def folds(self, count: int = 5, seed: int = 0) -> list[tuple["Features", "Features"]]:
        """`count` pairs of training and test rows: stratified, with repeats on one side."""
        return [(self.take(kept), self.take(held)) for kept, held in self.fold_rows(count, seed)]

    def fold_rows(self, count: int = 5, seed: int = 0) -> list[tuple[np.ndarray, np.ndarray]]:
        """The row numbers of `folds`."""
        return fold_rows(self.units, self.strata(), count, seed)

    def digest(self) -> str:
        """A hash of the rows, their labels and the making of their features."""
        content = hashlib.sha256(self.keys.tobytes() + self.targets.astype("<i4").tobytes())
        content.update(self.units.tobytes())
        backbone = None
        if self.backbone:
            backbone = {**self.backbone.describe(), "name": None}
        else:
            # Arrays from elsewhere have no fingerprint, and their keys say nothing of their values.
            for name in sorted(self.sources):
                content.update(name.encode() + self.to_numpy(name).tobytes())
        return digest([content.hexdigest(), dataclasses.asdict(self.spec), backbone])

    def require(self, names: str | Sequence[str]) -> None:
        """Extracts those of the features that are not at hand, in one pass of the backbone."""
        new = [
            name for name in as_names(names) if self.spec.feature(name).stored not in self.sources
        ]
        if new and self.origin is None:
            raise unknown_name("feature", new[0], self.sources)
        if new and self.origin:
            opened = open_sources(self.origin.store, self.origin.examples, new)[0]
            self.sources.update({**opened, **self.sources})

    def read(self, name: str) -> np.ndarray:
        """One feature as it is stored, in this view's order. Tokens are padded to the longest."""
        return self._read(name, self.rows)

    def to_numpy(self, name: str = "cls") -> np.ndarray:
        """Float32 `[rows, layers, hidden]`, or `[rows, longest, hidden]` for `tokens`."""
        return self.read(name).astype(self.spec.feature(name).dtype)

    def batches(self, names: Sequence[str]) -> Iterator[tuple[np.ndarray, dict[str, np.ndarray]]]:
        """Places in this view with their features. Every row comes once, with little padding."""
        lengths = self._lengths(names)
        if lengths is None:
            parts = np.split(np.arange(len(self)), range(_READ_ROWS, len(self), _READ_ROWS))
        else:
            parts = length_batches(lengths)
        for places in parts:
            yield places, {name: self._read(name, self.rows[places]) for name in names}

    def dataset(
        self,
        inputs: str | Sequence[str] = ("cls",),
        batch_size: int = 32,
        shuffle: bool = False,
        seed: int = 0,
        repeat: bool = False,
        share: tuple[int, int] | None = None,
    ) -> "tf.data.Dataset":
        """Batches of `({name: float32 values}, class numbers)`, or of the dictionary alone.

        Shuffling covers all rows, also when they stream, and differs on each pass. It batches
        token features by length. With `repeat` the passes run into each other without end, so
        that every batch is full.

        `share` is a replica's number and the count of replicas. It gives that replica's part of
        each batch, with sample weights under which the parts add up to the whole batch's mean.
        """
        import tensorflow as tf

        names = as_names(inputs)
        lengths, features = self._lengths(names), [self.spec.feature(name) for name in names]
        if batch_size < 1:
            raise InputError(f"The batch size must be at least 1, not {batch_size!r}.")

        def read(places: np.ndarray) -> list[np.ndarray]:
            return [self._read(name, self.rows[places]) for name in names]

        def load(places: tf.Tensor) -> Any:
            types = [tf.int32 if feature.kind == "ids" else tf.float16 for feature in features]
            values = tf.nest.flatten(tf.numpy_function(read, [places], types))
            batch = {}
            for name, feature, value in zip(names, features, values, strict=True):
                shape = (places.shape[0], *feature.shape(self.spec.hidden_dim))
                batch[name] = tf.cast(tf.ensure_shape(value, shape), feature.dtype)
            return batch if self.labels is None else (batch, tf.gather(self.targets, places))

        places = tf.data.Dataset.range(len(self))
        if shuffle:
            places = places.shuffle(max(1, len(self)), seed=seed)
        if repeat:
            places = places.repeat()
        if shuffle and lengths is not None:
            batches = _batch_by_length(places, lengths, batch_size, seed, repeat)
        else:
            batches = places.batch(batch_size, drop_remainder=repeat)
        # Nothing here is tuned, and freeing an iterator would wait for the tuner's thread to wake,
        # which takes up to a minute.
        options = tf.data.Options()
        options.autotune.enabled = False

        def load_share(places: tf.Tensor) -> Any:
            own, weights = _share_of(places, *share or (0, 1))
            return *load(own), weights

        batches = batches.map(
            tf.autograph.experimental.do_not_convert(load_share if share else load)
        )
        return batches.prefetch(2).with_options(options)

    def lengths(self) -> np.ndarray:
        """Each row's number of tokens, after truncation."""
        known = [source for source in self.sources.values() if isinstance(source, TokenSource)]
        if not known:
            self.require("ids")
            return self.lengths()
        return known[0].lengths[self.rows]

    def _lengths(self, names: Sequence[str]) -> np.ndarray | None:
        """`lengths` if any of the features has them. All the features are at hand afterwards."""
        self.require(names)
        return None if all(self.spec.feature(name).is_stack for name in names) else self.lengths()

    def _read(self, name: str, rows: np.ndarray) -> np.ndarray:
        self.require(name)
        feature = self.spec.feature(name)
        values = self.sources[feature.stored].read(rows)
        return values[:, : feature.depth] if feature.is_stack else values

    def strata(self) -> np.ndarray:
        """What a split balances: each row's class, or the rarest of its labels."""
        if self.labels is None:
            return np.zeros(len(self), int)
        if not self.spec.multi_label:
            return self.labels + 1
        return np.where(self.labels, self.labels.sum(axis=0), len(self) + 1).argmin(axis=1)


def as_names(names: str | Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def _share_of(places: "tf.Tensor", index: int, count: int) -> tuple["tf.Tensor", "tf.Tensor"]:
    """Keras averages each replica's rows, and then the replicas. One with no row gets a dummy."""
    import tensorflow as tf

    own = places[index::count]
    weight = tf.cast(count * tf.size(own) / tf.size(places), tf.float32)
    own = tf.concat([own, places[:1]], axis=0)[: tf.maximum(tf.size(own), 1)]
    return own, tf.fill(tf.shape(own), weight)


def _batch_by_length(
    places: "tf.data.Dataset", lengths: np.ndarray, batch_size: int, seed: int, full: bool
) -> "tf.data.Dataset":
    import tensorflow as tf

    @tf.autograph.experimental.do_not_convert
    def cut(pool: tf.Tensor, draw: tf.Tensor) -> tf.data.Dataset:
        blur = tf.random.stateless_uniform(tf.shape(pool), [draw, 0], 1 - _BLUR, 1 + _BLUR)
        order = tf.argsort(tf.gather(lengths.astype(np.float32), pool) * blur)
        batches = tf.data.Dataset.from_tensor_slices(tf.gather(pool, order))
        return batches.batch(batch_size, drop_remainder=full)

    count = max(1, min(_POOL_BATCHES, len(lengths) // batch_size))
    draws = tf.data.Dataset.random(seed, rerandomize_each_iteration=True)
    batches = tf.data.Dataset.zip(places.batch(count * batch_size), draws).flat_map(cut)
    if not full:
        size = tf.data.experimental.assert_cardinality(-(-len(lengths) // batch_size))
        batches = batches.apply(size)
    return batches.shuffle(count, seed=seed)
