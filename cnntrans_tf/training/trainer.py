"""`Trainer`: the one way from a catalogue entry to a fitted head."""

import abc
import dataclasses
import pkgutil
from typing import Any

import keras

from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.catalogue import HeadEntry, find_head
from cnntrans_tf.errors import InputError
from cnntrans_tf.heads.inputs import input_names
from cnntrans_tf.recipe import Recipe
from cnntrans_tf.records import Features, FeatureSpec
from cnntrans_tf.runtime.placement import Placement
from cnntrans_tf.training.result import FitResult


@dataclasses.dataclass(frozen=True)
class Allowance:
    """A budget in seconds, for training on `rows` rows of `length` tokens on average."""

    seconds: float | None = None
    rows: int = 1
    length: float = 1.0


@dataclasses.dataclass
class Trainer(abc.ABC):
    """Making one builds and checks its `head`, and says which features it `reads`.

    So a bad option fails before any row is extracted. The fields are `plan_training`'s arguments.
    """

    entry: HeadEntry
    recipe: Recipe
    spec: FeatureSpec
    backbone: Backbone | None
    seed: int
    allowance: Allowance
    placement: Placement | None

    def __post_init__(self) -> None:
        self.head = self.build()

    @property
    def reads(self) -> tuple[str, ...]:
        return input_names(self.head)

    @abc.abstractmethod
    def build(self) -> keras.Model: ...

    @abc.abstractmethod
    def run(self, train: Features, validation: Features | None = None, **kwargs: Any) -> FitResult:
        """The keywords are `callbacks` and `progress`, for whatever trains by gradient.

        `auto` and `centroids` also take `hints`. `kernel` tunes nothing if it is given a `ridge`.
        """


def check_trainable(train: Features) -> None:
    if not len(train) or train.targets.min() < 0:
        raise InputError("Training needs rows, each with a label among the spec's classes.")


def plan_training(
    entry: HeadEntry,
    recipe: Recipe,
    spec: FeatureSpec,
    backbone: Backbone | None = None,
    seed: int = 0,
    allowance: Allowance | None = None,
    placement: Placement | None = None,
) -> Trainer:
    """A head that trains by gradient goes on the `placement`, by default the backbone's."""
    if backbone:
        backbone.placement.start()
    kind = pkgutil.resolve_name(entry.trainer)
    return kind(entry, recipe, spec, backbone, seed, allowance or Allowance(), placement)


def train_head(
    entry: HeadEntry | str,
    recipe: Recipe | None,
    train: Features,
    seed: int = 0,
    placement: Placement | None = None,
    **kwargs: Any,
) -> FitResult:
    """Builds and fits any head in the catalogue. Without a recipe, it takes the head's default."""
    entry = find_head(entry) if isinstance(entry, str) else entry
    recipe = recipe or entry.recipe("default")
    trainer = plan_training(entry, recipe, train.spec, train.backbone, seed, placement=placement)
    train.require(trainer.reads)
    return trainer.run(train, **kwargs)
