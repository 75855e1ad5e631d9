"""The catalogue's heads as a KerasTuner hypermodel."""

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import keras
import keras_tuner
from keras_tuner.src.engine.trial import Trial
from keras_tuner.src.engine.tuner_utils import TunerCallback

from cnntrans_tf import training
from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.catalogue import HeadEntry, find_head
from cnntrans_tf.catalogue.dimensions import Dimension, Range
from cnntrans_tf.errors import DivergenceError, InputError
from cnntrans_tf.recipe import VALIDATIONS, Recipe
from cnntrans_tf.records import Features, FeatureSpec
from cnntrans_tf.search.space import Space, SpaceLike
from cnntrans_tf.training.gradient.run_state import StateFiles

_STATE = "checkpoint.state.npz"


class HeadHyperModel(keras_tuner.HyperModel):
    """Builds and fits one head for each trial. Give `tuner.search` the training `Features`.

    Each trial's recipe is validated 12 times, and KerasTuner counts those as its epochs. So heads
    that need many passes and heads that need few are compared at the same stage. Give Hyperband
    `max_epochs=12`. A trial that it promotes goes on from its last state.

    Args:
        spec: The features' spec.
        space: `stack`, `tokens` or `both`, the path or the fields of a space file, or a `Space`.
        backbone: `features.backbone`. Without it, every trial is frozen.
        seed: Seeds each trial's first weights, its order of rows and its dropout.
    """

    def __init__(
        self,
        spec: FeatureSpec,
        space: SpaceLike | Space = "stack",
        backbone: Backbone | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__()
        self.spec = spec
        self.backbone = backbone
        self.seed = seed
        self.space = space if isinstance(space, Space) else Space(space, spec.shape)
        solved = [head for head in self.space.heads if find_head(head).is_solved]
        if solved and not isinstance(space, Space):
            raise InputError(
                f"The head {solved[0]!r} has no epochs for a tuner to run. Use ct.search.run, or "
                "list the other heads under `head`."
            )
        tunings = [layers for _, layers in self.space.tunings()]
        if backbone is None and any(tunings):
            if isinstance(space, Space) or all(tunings):
                raise InputError("This space fine-tunes, so give backbone=features.backbone too.")
            self.space = Space(space, spec.shape, fine_tune=0)

    def declare_hyperparameters(self, hp: keras_tuner.HyperParameters) -> None:
        for dimension in self.space.dimensions.values():
            with self._scope(hp, dimension):
                _declare(hp, dimension)

    def plan(self, values: Mapping[str, Any]) -> tuple[HeadEntry, Recipe]:
        """The head and the recipe for a trial's `hyperparameters.values`."""
        head, options = self.space.configuration(values)
        entry = find_head(head)
        return entry, entry.recipe("default", options)

    def build(self, hp: keras_tuner.HyperParameters) -> keras.Model:
        # Only into a bare `hp`: for each scope that it sees unused, KerasTuner builds a model.
        if not hp.space:
            self.declare_hyperparameters(hp)
        for item in hp.space:
            if hp.is_active(item):
                hp.values.setdefault(item.name, item.default)
        entry, recipe = self.plan(hp.values)
        model = training.build_head(entry, self.spec, recipe, self.seed, self.backbone)
        # A promoted trial's checkpoint is loaded into this optimiser. `fit` sets the schedule.
        training.compile_head(model, recipe, 1, multi_label=self.spec.multi_label)
        return model

    def fit(
        self,
        hp: keras_tuner.HyperParameters,
        model: keras.Model,
        train: Features,
        validation_data: Features | None = None,
        *,
        epochs: int = VALIDATIONS,
        initial_epoch: int = 0,
        callbacks: Sequence[keras.callbacks.Callback] = (),
        verbose: int | str = 0,
    ) -> keras.callbacks.History:
        if not isinstance(train, Features) or not isinstance(validation_data, Features | None):
            raise keras_tuner.errors.FatalTypeError(
                "Give tuner.search the `Features` themselves, not a data set or arrays: "
                "tuner.search(train, validation_data=validation)."
            )
        caller = next((each for each in callbacks if isinstance(each, TunerCallback)), None)
        try:
            training.fit(
                model,
                train,
                validation_data,
                recipe=self.plan(hp.values)[1],
                seed=self.seed,
                callbacks=callbacks,
                progress=bool(verbose),
                span=(initial_epoch, epochs),
                states=caller and state_files(caller.tuner, caller.trial),
            )
        except DivergenceError as error:
            raise keras_tuner.errors.FailedTrialError(str(error)) from error
        return model.history

    @contextlib.contextmanager
    def _scope(self, hp: keras_tuner.HyperParameters, dimension: Dimension) -> Iterator[None]:
        if dimension.parent is None:
            yield
            return
        with (
            self._scope(hp, self.space.dimensions[dimension.parent]),
            hp.conditional_scope(dimension.parent, self.space.parent_values(dimension)),
        ):
            yield


def state_files(tuner: keras_tuner.Tuner, trial: Trial) -> StateFiles:
    """That of the trial which it was promoted from, and its own if it may be promoted."""
    values, before, after = trial.hyperparameters.values, None, None
    if "tuner/trial_id" in values:
        before = Path(tuner.get_trial_dir(values["tuner/trial_id"]), _STATE)
    if values.get("tuner/epochs", math.inf) < getattr(tuner.oracle, "max_epochs", VALIDATIONS):
        after = Path(tuner.get_trial_dir(trial.trial_id), _STATE)
    return StateFiles(before if before and before.exists() else None, after)


def _declare(hp: keras_tuner.HyperParameters, dimension: Dimension) -> None:
    name, values, rule = dimension.name, dimension.values, dimension.domain
    if isinstance(values, Range):
        declare = hp.Int if rule.kind is int else hp.Float
        declare(name, values.min, values.max, sampling="log" if rule.log else "linear")
    elif len(values) == 1:
        hp.Fixed(name, values[0])
    elif rule.kind is bool:
        hp.Boolean(name)
    else:
        hp.Choice(name, list(values) if rule.kind is str else sorted(values))
