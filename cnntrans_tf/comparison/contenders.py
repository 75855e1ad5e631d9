"""A catalogue head with its recipe, as something to cross-validate."""

import dataclasses
import gc
import inspect
import marshal
import math
from typing import Any

import cnntrans_tf as ct
from cnntrans_tf.catalogue import HeadEntry
from cnntrans_tf.comparison.runs import Run
from cnntrans_tf.recipe import Recipe
from cnntrans_tf.records import Features, FeatureSpec
from cnntrans_tf.runtime.placement import Placement
from cnntrans_tf.storage.hashing import digest
from cnntrans_tf.tasks.decision import Decision


@dataclasses.dataclass(frozen=True)
class HeadContender:
    """`own` is all the rows on a backbone of its own, which it reads in place of those given."""

    entry: HeadEntry
    recipe: Recipe
    placement: Placement | None = None
    own: Features | None = None

    def identity(self, spec: FeatureSpec) -> str:
        """Changes with the settings, and with the code of a user's head, but not with a release."""
        plain = vars(Recipe())
        settings = {key: value for key, value in vars(self.recipe).items() if value != plain[key]}
        rows = self.own.digest() if self.own else None
        if not self.entry.module:
            return digest([self.entry.name, settings, rows])
        frozen = dataclasses.replace(
            self.entry.default, fine_tune=0, head_options=self.recipe.head_options
        )
        head = ct.training.build_head(self.entry, self.own.spec if self.own else spec, frozen)
        parts = [self.entry.builder, *map(type, head._flatten_layers())]
        theirs = [
            part for part in parts if not _module(part).startswith(("keras.", "cnntrans_tf."))
        ]
        layers = [_settings(layer.get_config()) for layer in head.layers]
        shapes = [tuple(weight.shape) for weight in head.weights]
        return digest([settings, rows, sorted(set(map(_source, theirs))), layers, shapes])

    def run(self, train: Features, test: Features, seed: int) -> Run:
        gc.collect()  # The run before left a model and its graphs, which hold reference cycles.
        if self.own:
            train, test = self.own.take(train.rows), self.own.take(test.rows)
        result = ct.training.train_head(
            self.entry, self.recipe, train, seed, self.placement, progress=False
        )
        # A head that is solved in closed form has no trainable weights.
        weights = result.head.trainable_weights or result.head.weights
        parameters = sum(math.prod(weight.shape) for weight in weights)
        rule = Decision(train.task.metric, thresholds=train.task.thresholds(len(train.classes)))
        held = result.held_out
        if held is None and result.selected and result.validation:
            held = ct.training.scoring.predictions_for(result.head, result.validation.known())
        rule = ct.training.scoring.decide(rule, train, held)
        chosen = rule.choose(ct.heads.inputs.predict(result.head, test))
        return Run(chosen, parameters, result.seconds)


def _module(item: object) -> str:
    return getattr(item, "__module__", None) or ""


def _source(item: Any) -> str:
    """The whole defining module, so that its helpers and constants count too."""
    for candidate in (inspect.getmodule(item), item):
        try:
            return inspect.getsource(candidate)  # type: ignore[arg-type]
        except (OSError, TypeError):
            continue
    # Typed at a prompt, so only the compiled code is left.
    functions = vars(item).values() if inspect.isclass(item) else [item]
    return "".join(marshal.dumps(f.__code__, 2).hex() for f in functions if inspect.isfunction(f))


def _settings(config: Any) -> Any:
    """A Keras config without the names and ids that differ from one build to the next."""
    if not isinstance(config, dict):
        return config
    changing = ("name", "shared_object_id")
    kept = {key: _settings(value) for key, value in config.items() if key not in changing}
    return kept or config
