"""`Trainer`: the one way from a catalogue entry to a fitted head."""

import abc
import contextlib
import dataclasses
import functools
import pkgutil
import random
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.catalogue.entry import HeadEntry
from cnntrans_tf.catalogue.registry import find_head
from cnntrans_tf.errors import InputError, option
from cnntrans_tf.heads.fine_tuned import FineTuned
from cnntrans_tf.heads.inputs import check_head, input_names
from cnntrans_tf.recipe import Recipe
from cnntrans_tf.records.features import Features, FeatureSpec
from cnntrans_tf.runtime.placement import Placement
from cnntrans_tf.runtime.settings import Runtime
from cnntrans_tf.training.candidate import Allowance, Candidate, Guidance


@dataclasses.dataclass
class Trainer(abc.ABC):
    """Its blank `head` says which features it `reads`, before any row is extracted."""

    entry: HeadEntry
    recipe: Recipe
    spec: FeatureSpec
    backbone: Backbone | None
    runtime: Runtime
    allowance: Allowance

    @functools.cached_property
    def head(self) -> keras.Model:
        return self.build()

    @property
    def reads(self) -> tuple[str, ...]:
        return input_names(self.head)

    @abc.abstractmethod
    def build(self) -> keras.Model:
        """The head before it is fitted. A bad option fails here."""

    @abc.abstractmethod
    def run(self, train: Features, guidance: Guidance) -> Candidate:
        """Fits the head to the rows."""


def make_trainer(
    entry: HeadEntry,
    recipe: Recipe,
    spec: FeatureSpec,
    backbone: Backbone | None,
    runtime: Runtime,
    allowance: Allowance | None = None,
) -> Trainer:
    runtime.placement.start()
    kind = pkgutil.resolve_name(entry.trainer)
    return kind(entry, recipe, spec, backbone, runtime, allowance or Allowance())


def train_head(
    entry: HeadEntry | str,
    recipe: Recipe | None,
    train: Features,
    seed: int = 0,
    placement: Placement | None = None,
    **guidance: Any,
) -> Candidate:
    """Builds and fits any head in the catalogue, whether it is trained or solved.

    Args:
        entry: The head's name, such as `kernel`.
        recipe: None for the head's default.
        train: The rows, from `extract`.
        seed: Seeds the split, the first weights, the order of rows and the dropout.
        placement: Where it trains. By default that is where the rows were extracted.
        guidance: `validation` rows, `callbacks` and `progress`, as for `fit`.

    Returns:
        The fitted `head`, with its `held_out` predictions and its `history`.
    """
    entry = find_head(entry) if isinstance(entry, str) else entry
    runtime = Runtime() if placement else Runtime("float32", "one-device")
    runtime = train.origin.store.runtime if train.origin else runtime
    strategy = placement.request if placement else runtime.strategy
    runtime = dataclasses.replace(runtime, seed=seed, strategy=strategy)
    recipe = recipe or entry.recipe("default")
    trainer = make_trainer(entry, recipe, train.spec, train.backbone, runtime)
    train.require(trainer.reads)
    return trainer.run(train, Guidance(**guidance))


def check_trainable(train: Features) -> None:
    if not len(train) or len(train.known()) < len(train):
        raise InputError("Training needs rows, each with a label among the spec's classes.")


def build_head(
    entry: HeadEntry,
    spec: FeatureSpec,
    recipe: Recipe,
    backbone: Backbone | None = None,
    runtime: Runtime | None = None,
) -> keras.Model:
    """The entry's model. A recipe that fine-tunes puts it on a copy of the `backbone`'s layers.

    It is built under the strategy in scope, or else under the runtime's.
    """
    if recipe.fine_tune and backbone is None:
        raise InputError("Fine-tuning needs a backbone. Use features that `extract` made.")
    if recipe.fine_tune and backbone and backbone.windows > 1:
        raise InputError(
            f"Windows cannot be fine-tuned. Use {option('long_texts', 'truncate')}, or keep it "
            "frozen."
        )
    with _placed(runtime), seeded(runtime.seed if runtime else 0):
        try:
            head = entry.builder(spec, **recipe.head_options)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"Cannot build the head {entry.name!r} with the options "
                f"{dict(recipe.head_options)}: {error}"
            ) from error
        check_head(head, spec)
        if recipe.fine_tune and backbone:
            return FineTuned.from_checkpoint(head, backbone.checkpoint, recipe.fine_tune)
    return head


@contextlib.contextmanager
def _placed(runtime: Runtime | None) -> Iterator[None]:
    """The runtime's strategy, with mixed precision on a GPU."""
    with contextlib.ExitStack() as scopes:
        if runtime and not tf.distribute.has_strategy():
            if runtime.placement.on_gpu and runtime.precision != "float32":
                scopes.callback(keras.config.set_dtype_policy, keras.config.dtype_policy())
                keras.config.set_dtype_policy("mixed_float16")
            if runtime.placement.strategy:
                scopes.enter_context(runtime.placement.strategy.scope())
        yield


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seeds Keras, which draws on Python's and NumPy's global generators, and puts those back."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    keras.utils.set_random_seed(int(seed))
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
