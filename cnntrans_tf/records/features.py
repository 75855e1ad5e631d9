"""One data set's view of the cache."""

import dataclasses
import math
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.data.examples import Columns, as_labels
from cnntrans_tf.data.splits import fold_rows, split_rows
from cnntrans_tf.errors import InputError, unknown_name
from cnntrans_tf.records.filling import ExtractionReport
from cnntrans_tf.records.spec import FeatureSpec
from cnntrans_tf.records.store import FeatureStore, Locations

if TYPE_CHECKING:
    import tensorflow as tf


def memory_budget() -> float:
    """The bytes that one feature of one data set may take in memory. Larger ones stream."""
    value = os.environ.get("CNNTRANS_MEMORY_MB", "2048")
    try:
        return float(value) * 2**20
    except ValueError:
        raise InputError(f"CNNTRANS_MEMORY_MB must be a number, not {value!r}.") from None


class Source:
    """One feature's values. They are read once and kept if they fit the memory budget."""

    def __init__(self, values: Locations | np.ndarray) -> None:
        self._values = values

    def read(self, rows: np.ndarray) -> np.ndarray:
        values = self._values
        if isinstance(values, Locations):
            count = len(values.shard)
            if 2 * count * math.prod(values.shape) > memory_budget():
                return values.read(rows)
            values = self._values = values.read(np.arange(count))
        return values[rows]


@dataclasses.dataclass(frozen=True)
class Origin:
    """How features were made, which a head trained on them needs in order to take raw text."""

    store: FeatureStore
    paired: bool
    columns: Columns
    report: ExtractionReport


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Features:
    """Row keys, labels and access to their features. Splits and folds are views, not copies.

    `labels` are places in `spec.classes`, with -1 for a label that is not among them.
    """

    spec: FeatureSpec
    keys: np.ndarray
    labels: np.ndarray | None
    sources: Mapping[str, Source]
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
        sources = {name: Source(np.asarray(array, np.float16)) for name, array in arrays.items()}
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
        return self.labels

    def take(self, rows: Any) -> "Features":
        """A view of some rows, chosen by numbers, a slice or a mask."""
        labels = None if self.labels is None else self.labels[rows]
        return dataclasses.replace(self, keys=self.keys[rows], labels=labels, rows=self.rows[rows])

    def split(self, fraction: float = 0.1, seed: int = 0) -> tuple["Features", "Features"]:
        """Rows to train on, and `fraction` held out: stratified, with repeats on one side."""
        kept, held = split_rows(self.keys, self._strata(), fraction, seed)
        return self.take(kept), self.take(held)

    def folds(self, count: int = 5, seed: int = 0) -> list[tuple["Features", "Features"]]:
        """`count` pairs of training and test rows: stratified, with repeats on one side."""
        return [(self.take(kept), self.take(held)) for kept, held in self.fold_rows(count, seed)]

    def fold_rows(self, count: int = 5, seed: int = 0) -> list[tuple[np.ndarray, np.ndarray]]:
        """The row numbers of `folds`."""
        return fold_rows(self.keys, self._strata(), count, seed)

    def to_numpy(self, name: str = "cls") -> np.ndarray:
        """Float32 `[rows, layers, hidden]`, in this view's order."""
        return self._source(name).read(self.rows).astype(np.float32)

    def dataset(
        self,
        inputs: str | Sequence[str] = ("cls",),
        batch_size: int = 32,
        shuffle: bool = False,
        seed: int = 0,
        repeat: bool = False,
    ) -> "tf.data.Dataset":
        """Batches of `({name: float32 stack}, class numbers)`, or of the dictionary alone.

        Shuffling covers all rows, also when they stream, and differs on each pass. With `repeat`
        the passes run into each other without end, so that every batch is full.
        """
        import tensorflow as tf

        names = (inputs,) if isinstance(inputs, str) else tuple(inputs)
        sources = [self._source(name) for name in names]
        if batch_size < 1:
            raise InputError(f"The batch size must be at least 1, not {batch_size!r}.")

        def read(places: np.ndarray) -> list[np.ndarray]:
            return [source.read(self.rows[places]) for source in sources]

        def load(places: tf.Tensor) -> Any:
            values = tf.numpy_function(read, [places], [tf.float16] * len(names))
            shape = (places.shape[0], *self.spec.shape)
            batch = {
                name: tf.cast(tf.ensure_shape(value, shape), tf.float32)
                for name, value in zip(names, tf.nest.flatten(values), strict=True)
            }
            return batch if self.labels is None else (batch, tf.gather(self.labels, places))

        places = tf.data.Dataset.range(len(self))
        if shuffle:
            places = places.shuffle(max(1, len(self)), seed=seed)
        if repeat:
            places = places.repeat()
        batches = places.batch(batch_size, drop_remainder=repeat)
        return batches.map(tf.autograph.experimental.do_not_convert(load)).prefetch(2)

    def _source(self, name: str) -> Source:
        if name not in self.sources:
            raise unknown_name("feature", name, self.sources)
        return self.sources[name]

    def _strata(self) -> np.ndarray:
        return np.zeros(len(self), int) if self.labels is None else self.labels + 1
