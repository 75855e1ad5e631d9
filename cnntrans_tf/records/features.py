"""`Features`, one data set's view of the cache, and the `FeatureSpec` that a head is built from."""

import dataclasses
import hashlib
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

import cnntrans_tf as ct
from cnntrans_tf.backbone.backbone import Backbone, BackboneDescription
from cnntrans_tf.backbone.feature_names import Feature, of_the_text
from cnntrans_tf.backbone.tokenizer import length_batches
from cnntrans_tf.data.columns import Columns
from cnntrans_tf.data.examples import Examples
from cnntrans_tf.data.extra_columns import Encoding, extra_feature
from cnntrans_tf.data.labels import Label, as_labels
from cnntrans_tf.errors import InputError, unknown_name
from cnntrans_tf.records.filling import ExtractionReport, fill
from cnntrans_tf.records.sources import FeatureSource, StackSource, TokenSource, open_sources
from cnntrans_tf.records.store import FeatureStore
from cnntrans_tf.runtime.validation import Count, check_value
from cnntrans_tf.splits.stratified import fold_rows, split_rows
from cnntrans_tf.storage.hashing import digest
from cnntrans_tf.tasks import MULTI_LABEL, SINGLE_LABEL, find_task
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
    """What labelled records keep of that."""

    backbone: BackboneDescription | None
    columns: Columns
    split_groups: np.ndarray


@dataclasses.dataclass(frozen=True, init=False)
class FeatureSpec:
    """All that a head is built from. `features.spec` is the one for your rows.

    Args:
        num_layers: How many vectors one row's stack has.
        hidden_dim: Their width.
        classes: Their names in output order, or how many there are.
        multi_label: Whether a row may have several labels. It is short for the task `multi-label`.
        paired: Whether a row is a pair of texts.
        task: A `Task` or its name. A head of your own ends with `spec.task.activation`.

    >>> FeatureSpec(num_layers=12, hidden_dim=768, classes=["no", "yes"]).shape
    (12, 768)
    >>> FeatureSpec(6, 384, classes=3).classes
    (0, 1, 2)
    """

    num_layers: int
    hidden_dim: int
    classes: tuple[Label, ...]
    task: Task
    paired: bool

    def __init__(
        self,
        num_layers: int,
        hidden_dim: int,
        classes: int | Sequence[Label],
        multi_label: bool = False,
        paired: bool = False,
        task: Task | str | None = None,
    ) -> None:
        if min(num_layers, hidden_dim) < 1:
            raise InputError(f"A stack's sizes must be positive, not {num_layers} x {hidden_dim}.")
        if isinstance(classes, str):
            raise InputError(f"Give the classes as a list or a count, not the string {classes!r}.")
        names = range(classes) if isinstance(classes, int | np.integer) else classes
        plain = tuple(name.item() if isinstance(name, np.generic) else name for name in names)
        if len(set(plain)) != len(plain):
            raise InputError(f"Each class needs a name of its own, but received {plain!r:.200}.")
        object.__setattr__(self, "num_layers", int(num_layers))
        object.__setattr__(self, "hidden_dim", int(hidden_dim))
        object.__setattr__(self, "classes", plain)
        task = task or (MULTI_LABEL if multi_label else SINGLE_LABEL)
        object.__setattr__(self, "task", find_task(task) if isinstance(task, str) else task)
        object.__setattr__(self, "paired", bool(paired))

    @property
    def shape(self) -> tuple[int, int]:
        return self.num_layers, self.hidden_dim

    def get_config(self) -> dict[str, object]:
        """Its arguments, as JSON."""
        return {**vars(self), "classes": list(self.classes), "task": self.task.name}

    def feature(self, name: str) -> Feature:
        return Feature.parse(name, self.num_layers)

    @property
    def num_classes(self) -> int:
        return len(self.classes)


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
    def encoding(self) -> Encoding:
        """Of the extra columns, if the rows have any."""
        return self.origin.examples.encoding if self.origin else ()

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

    def examples(self) -> Examples:
        """The texts and labels of these rows, which `extract` has made."""
        assert self.origin is not None
        return self.origin.examples.take(self.rows)

    def indicators(self) -> np.ndarray:
        """The labels as zeros and ones, `[rows, classes]`."""
        return self.task.indicators(self.targets, self.spec.num_classes)

    def lone_rows(self) -> np.ndarray:
        """Marks the rows that any model gets wrong once left out. They can tune nothing."""
        return self.task.lone_rows(self.targets, self.split_groups)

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
        labels = self.targets.astype("<i4" if self.task.has_classes else "<f4")
        content = hashlib.sha256(self.keys.tobytes() + labels.tobytes())
        content.update(self.read(extra_feature(self.encoding)).tobytes() if self.encoding else b"")
        content.update(self.split_groups.tobytes())
        content.update(b"" if self.weights is None else self.weights.tobytes())
        backbone = None
        if self.origin:
            backbone = {**self.origin.store.describe(), "name": None}
            backbone.pop("revision", None)
        else:
            # Arrays from elsewhere have no fingerprint, and their keys say nothing of their values.
            for name in sorted(self.sources):
                content.update(name.encode() + self.to_numpy(name).tobytes())
        return digest([content.hexdigest(), self.spec.get_config(), backbone])

    def require(self, names: str | Sequence[str]) -> None:
        """Extracts those of the features that are not at hand, in one pass of the backbone."""
        new = [n for n in as_names(names) if self.spec.feature(n).stored not in self.sources]
        if not new:
            return
        if self.origin is None:
            raise unknown_name("feature", new[0], self.sources)
        store = self.origin.store
        examples = self.origin.examples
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
        names = as_names(inputs)
        datasets = ct.records.datasets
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
        are_stacks = all(self.spec.feature(name).is_stack for name in of_the_text(names))
        return None if are_stacks else self.lengths()


def as_names(names: str | Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)
