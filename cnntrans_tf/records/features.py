"""One data set's view of the cache."""

import dataclasses
import hashlib
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

import cnntrans_tf as ct
from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.backbone.batching import length_batches
from cnntrans_tf.data.columns import Columns
from cnntrans_tf.data.examples import Examples
from cnntrans_tf.data.labels import Label, as_labels
from cnntrans_tf.errors import InputError, unknown_name
from cnntrans_tf.records.filling import ExtractionReport, fill
from cnntrans_tf.records.sources import FeatureSource, StackSource, TokenSource, open_sources
from cnntrans_tf.records.spec import FeatureSpec
from cnntrans_tf.records.store import FeatureStore
from cnntrans_tf.runtime.validation import Count, check_value
from cnntrans_tf.splits.stratified import fold_rows, split_rows
from cnntrans_tf.storage.hashing import digest
from cnntrans_tf.tasks.task import UNSEEN, Task

if TYPE_CHECKING:
    import tensorflow as tf


_READ_ROWS = 256
_MIN_WEIGHT = 1e-9  # Of the greatest. A solver divides by it.


@dataclasses.dataclass(frozen=True)
class Origin:
    """How features were made, which a head trained on them needs in order to take raw text."""

    store: FeatureStore
    examples: Examples
    report: ExtractionReport


@dataclasses.dataclass(frozen=True)
class StoredOrigin:
    """What labelled records keep of that. `backbone` is from `Backbone.describe`."""

    backbone: dict[str, Any] | None
    columns: Columns
    split_groups: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Features:
    """Row keys, labels and access to their features. Splits and folds are views, not copies.

    `labels` are as the task encodes them: places in `spec.classes`, or a 0/1 matrix.
    """

    spec: FeatureSpec
    keys: np.ndarray
    labels: np.ndarray | None
    sources: dict[str, FeatureSource]  # By stored name, and shared by all views.
    rows: np.ndarray  # Places in the sources, which are the rows' numbers in the input.
    origin: Origin | None = None
    stored: StoredOrigin | None = None

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], labels: ArrayLike) -> "Features":
        """Features made elsewhere, each `[rows, layers, hidden]`. They are kept as float16."""
        classes, numbers = np.unique(as_labels(labels), return_inverse=True)
        shapes = {np.shape(array) for array in arrays.values()}
        shape = min(shapes, default=())
        if len(shapes) != 1 or len(shape) != 3 or shape[0] != len(numbers):
            raise InputError(
                f"Expected arrays of one shape, [{len(numbers)} rows, layers, hidden], "
                f"but received {sorted(shapes)}."
            )
        sources: dict[str, FeatureSource] = {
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
    def classes(self) -> tuple[Label, ...]:
        return self.spec.classes

    @property
    def task(self) -> Task:
        return self.spec.task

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
        return self.task.for_training(self.labels)

    @property
    def split_groups(self) -> np.ndarray:
        """Rows with the same value are near copies or share a group, and are never split up."""
        known = self.origin.examples if self.origin else self.stored
        return self.keys if known is None else known.split_groups[self.rows]

    units = split_groups  # Its name in release 0.1.

    @property
    def copy_keys(self) -> np.ndarray:
        """Rows with the same value are near copies."""
        return self.origin.examples.copy_keys[self.rows] if self.origin else self.keys

    @property
    def weights(self) -> np.ndarray | None:
        """How much each row counts in training, with a mean of 1. None if all count alike."""
        given = self.origin.examples.weights if self.origin else None
        if given is None or not len(self):
            return None
        own = np.maximum(given[self.rows], _MIN_WEIGHT * given.max())
        return (own / own.mean()).astype(np.float32)

    def strata(self) -> np.ndarray:
        """What a split balances: each row's class, or the rarest of its labels."""
        return np.zeros(len(self), int) if self.labels is None else self.task.strata(self.labels)

    def known(self) -> "Features":
        """The rows that a loss can be computed on: those whose label is among the classes."""
        rows, numbers = self.task.entries(self.targets)
        return self.take(np.delete(np.arange(len(self)), rows[numbers == UNSEEN]))

    def take(self, rows: np.ndarray | list[int] | slice) -> "Features":
        """A view of some rows, chosen by numbers, a slice or a mask."""
        labels = None if self.labels is None else self.labels[rows]
        return dataclasses.replace(self, keys=self.keys[rows], labels=labels, rows=self.rows[rows])

    def split(self, fraction: float = 0.1, seed: int = 0) -> tuple["Features", "Features"]:
        """Rows to train on, and `fraction` held out: stratified, with copies on one side."""
        kept, held = split_rows(self.split_groups, self.strata(), fraction, seed)
        return self.take(kept), self.take(held)

    def folds(self, count: int = 5, seed: int = 0) -> list[tuple["Features", "Features"]]:
        """`count` pairs of training and test rows: stratified, with copies on one side."""
        return [(self.take(kept), self.take(held)) for kept, held in self.fold_rows(count, seed)]

    def fold_rows(self, count: int = 5, seed: int = 0) -> list[tuple[np.ndarray, np.ndarray]]:
        """The row numbers of `folds`."""
        return fold_rows(self.split_groups, self.strata(), count, seed)

    def digest(self) -> str:
        """A hash of the rows, their labels and the making of their features."""
        content = hashlib.sha256(self.keys.tobytes() + self.targets.astype("<i4").tobytes())
        content.update(self.split_groups.tobytes())
        content.update(b"" if self.weights is None else self.weights.tobytes())
        backbone = None
        if self.backbone:
            backbone = {**self.backbone.describe(), "name": None}
            backbone.pop("revision", None)
        else:
            # Arrays from elsewhere have no fingerprint, and their keys say nothing of their values.
            for name in sorted(self.sources):
                content.update(name.encode() + self.to_numpy(name).tobytes())
        return digest([content.hexdigest(), dataclasses.asdict(self.spec), backbone])

    def require(self, names: str | Sequence[str]) -> None:
        """Extracts those of the features that are not at hand, in one pass of the backbone."""
        new = [n for n in as_names(names) if self.spec.feature(n).stored not in self.sources]
        if not new:
            return
        if self.origin is None:
            raise unknown_name("feature", new[0], self.sources)
        store, examples = self.origin.store, self.origin.examples
        opened = open_sources(store.backbone, examples, new, fill(store, examples, new)[0])
        self.sources.update({**opened, **self.sources})

    def read(self, name: str) -> np.ndarray:
        """One feature as it is stored, in this view's order. Tokens are padded to the longest."""
        return self.read_rows(name, slice(None))

    def read_rows(self, name: str, places: np.ndarray | slice) -> np.ndarray:
        self.require(name)
        feature = self.spec.feature(name)
        values = self.sources[feature.stored].read(self.rows[places])
        return values[:, : feature.depth] if feature.is_stack else values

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
            yield places, {name: self.read_rows(name, places) for name in names}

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

        Rows that have weights bring them as a third item.

        Shuffling covers all rows, also when they stream, and differs on each pass. It batches
        token features by length. With `repeat` the passes run into each other without end, so
        that every batch is full.

        `share` is a replica's number and the count of replicas. It gives that replica's part of
        each batch, with sample weights under which the parts add up to the whole batch's mean.
        """
        names, datasets = as_names(inputs), ct.records.datasets
        check_value("The batch size", batch_size, Count)
        lengths = self._lengths(names)
        batches = datasets.batch_places(len(self), lengths, batch_size, shuffle, seed, repeat)
        return datasets.load_batches(self, names, batches, share)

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


def as_names(names: str | Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)
