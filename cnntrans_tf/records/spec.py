"""What a head needs to know before it is built."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from cnntrans_tf.backbone.feature_names import Feature
from cnntrans_tf.data.labels import Label
from cnntrans_tf.errors import InputError
from cnntrans_tf.tasks.decision import find_task
from cnntrans_tf.tasks.task import Task


@dataclasses.dataclass(frozen=True, init=False)
class FeatureSpec:
    """The shape of one row's stack, the classes in output order, and the kind of task.

    >>> FeatureSpec(num_layers=12, hidden_dim=768, classes=["no", "yes"]).shape
    (12, 768)
    >>> FeatureSpec(6, 384, classes=3).classes
    (0, 1, 2)
    """

    num_layers: int
    hidden_dim: int
    classes: tuple[Label, ...]
    multi_label: bool
    paired: bool

    def __init__(
        self,
        num_layers: int,
        hidden_dim: int,
        classes: int | Sequence[Label],
        multi_label: bool = False,
        paired: bool = False,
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
        object.__setattr__(self, "multi_label", bool(multi_label))
        object.__setattr__(self, "paired", bool(paired))

    @property
    def shape(self) -> tuple[int, int]:
        return self.num_layers, self.hidden_dim

    @property
    def task(self) -> Task:
        return find_task(self.multi_label)

    def feature(self, name: str) -> Feature:
        return Feature.parse(name, self.num_layers)

    @property
    def num_classes(self) -> int:
        return len(self.classes)
