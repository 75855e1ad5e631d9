"""A catalogue head with its recipe, as something to cross-validate."""

import dataclasses
import gc
import inspect
import marshal
from pathlib import Path
from typing import Any

import numpy as np

import cnntrans_tf as ct
from cnntrans_tf import migrations
from cnntrans_tf.backbone.files import Json
from cnntrans_tf.catalogue import HeadEntry
from cnntrans_tf.comparison.cross_validation import Run, RunName, RunStore, run_key
from cnntrans_tf.recipe import Options, Recipe
from cnntrans_tf.records import Features, FeatureSpec
from cnntrans_tf.runtime.placement import Placement
from cnntrans_tf.storage.hashing import digest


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
            train = self.own.take(train.rows)
            test = self.own.take(test.rows)
        result = ct.training.train_head(
            self.entry, self.recipe, train, seed, self.placement, progress=False
        )
        held = result.held_out
        # Rows that the recipe only watches must not set the rule.
        may_tune = held and (result.selected or held.is_of_training_rows)
        plain = train.task.decision(train.spec.num_classes)
        rule = ct.training.scoring.decide(plain, train, held if may_tune else None)
        chosen = train.task.choose(rule, ct.heads.inputs.predict(result.head, test))
        return Run(chosen, result.parameters, result.seconds)

    def adopt_earlier_runs(
        self, summary: Path, store: RunStore, data: str, head: str, features: Features
    ) -> None:
        """Saves under today's keys those runs of an earlier release that are still right."""
        origin = (self.own or features).origin
        if self.entry.module or origin is None:
            return

        def is_unchanged(recipe: Options, backbone: Json) -> bool:
            now = origin.store.describe()
            settings = ("fingerprint", "max_length", "precision", "long_texts", "layers", "prompt")
            is_same = all(backbone.get(key) == now.get(key) for key in settings)
            return is_same and Recipe(**recipe) == self.recipe

        def read(seed: int, paths: list[Path]) -> list[tuple[np.ndarray, Run]]:
            folds = [test for _, test in features.fold_rows(len(paths), seed)]
            runs = (store.read(path.stem) for path in paths)
            pairs = zip(folds, runs, strict=True)
            return [(rows, run) for rows, run in pairs if run and len(run.predictions) == len(rows)]

        def accuracy(seed: int, paths: list[Path]) -> float:
            task = features.task
            classes = features.spec.num_classes
            agreements = [
                task.agreement(features.targets[rows], run.predictions, classes)
                for rows, run in read(seed, paths)
            ]
            return sum(agreement.score("accuracy") for agreement in agreements) / len(paths)

        found = migrations.comparison_runs(summary, data, head, is_unchanged, accuracy)
        for seed, paths in found.items():
            for fold, (rows, run) in enumerate(read(seed, paths)):
                key = run_key(features.digest(), rows, self.identity(features.spec), seed)
                store.save(key, run, RunName(data, head, seed, fold))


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
