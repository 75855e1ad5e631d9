"""The catalogue's heads as a KerasTuner hypermodel."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import keras
import keras_tuner
from keras_tuner.src.engine.tuner_utils import TunerCallback

from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.catalogue import HeadEntry, find_head
from cnntrans_tf.catalogue.dimensions import Dimension, Range
from cnntrans_tf.errors import DivergenceError, InputError
from cnntrans_tf.recipe import VALIDATIONS, Recipe
from cnntrans_tf.records import Features, FeatureSpec
from cnntrans_tf.runtime.settings import Runtime
from cnntrans_tf.search.space import Space, SpaceLike
from cnntrans_tf.search.trial import Trial, TrialValues
from cnntrans_tf.training.candidate import Guidance
from cnntrans_tf.training.gradient.fitting import compile_head
from cnntrans_tf.training.gradient.spans import StateFiles, fit_span
from cnntrans_tf.training.trainer import build_head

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
        runtime: Where trials train, unless the tuner has a `distribution_strategy`.

    Example:
        ```python
        hypermodel = ct.search.HeadHyperModel(features.spec, "tokens", features.backbone)
        tuner = keras_tuner.Hyperband(hypermodel, "val_accuracy", max_epochs=12)
        ```
    """

    def __init__(
        self,
        spec: FeatureSpec,
        space: SpaceLike | Space = "stack",
        backbone: Backbone | None = None,
        seed: int = 0,
        runtime: Runtime | None = None,
    ) -> None:
        super().__init__()
        self.spec = spec
        self.backbone = backbone
        self.runtime = dataclasses.replace(runtime or Runtime(), seed=seed)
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
        declare_space(self.space, hp)

    def entry_and_recipe(self, values: TrialValues) -> tuple[HeadEntry, Recipe]:
        """For a trial's `hyperparameters.values`."""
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
        return self.model_for(hp.values)

    def model_for(self, values: TrialValues) -> keras.Model:
        entry, recipe = self.entry_and_recipe(values)
        model = build_head(entry, self.spec, recipe, self.backbone, self.runtime)
        # A promoted trial's checkpoint is loaded into this optimiser. `fit` sets the schedule.
        compile_head(model, recipe, 1, self.spec)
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
        files = None
        if caller:
            whole = getattr(caller.tuner.oracle, "max_epochs", VALIDATIONS)
            trial = Trial(caller.trial.trial_id, hp.values)
            files = state_files(trial, lambda name: Path(caller.tuner.get_trial_dir(name)), whole)
        guidance = Guidance(validation_data, callbacks, progress=bool(verbose))
        recipe = self.entry_and_recipe(hp.values)[1]
        span = range(initial_epoch, epochs)
        try:
            fit_span(model, train, guidance, recipe, self.runtime.seed, span, files)
        except DivergenceError as error:
            raise keras_tuner.errors.FailedTrialError(str(error)) from error
        return model.history


def state_files(
    trial: Trial, folder: Callable[[str], Path], whole: int = VALIDATIONS
) -> StateFiles:
    """That of the trial which it was promoted from, and its own if it is short of a `whole` run."""
    before = folder(trial.parent) / _STATE if trial.parent else None
    is_short = "tuner/epochs" in trial.values and trial.epochs.stop < whole
    after = folder(trial.name) / _STATE if is_short else None
    return StateFiles(before if before and before.exists() else None, after)


def declare_space(space: Space, hp: keras_tuner.HyperParameters) -> keras_tuner.HyperParameters:
    @contextlib.contextmanager
    def scope(dimension: Dimension) -> Iterator[None]:
        if dimension.parent is None:
            yield
            return
        with (
            scope(space.dimensions[dimension.parent]),
            hp.conditional_scope(dimension.parent, space.parent_values(dimension)),
        ):
            yield

    for dimension in space.dimensions.values():
        with scope(dimension):
            _declare(hp, dimension)
    return hp


def _declare(hp: keras_tuner.HyperParameters, dimension: Dimension) -> None:
    name = dimension.name
    values = dimension.values
    rule = dimension.domain
    if isinstance(values, Range):
        declare = hp.Int if rule.kind is int else hp.Float
        declare(name, values.min, values.max, sampling="log" if rule.log else "linear")
    elif len(values) == 1:
        hp.Fixed(name, values[0])
    elif rule.kind is bool:
        hp.Boolean(name)
    else:
        hp.Choice(name, list(values) if rule.kind is str else sorted(values))
