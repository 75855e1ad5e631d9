"""The one catalogue of heads. It names its models without loading TensorFlow."""

import dataclasses
import importlib
import os
import pkgutil
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from cnntrans_tf.configurations import PUBLISHED, read_configuration
from cnntrans_tf.errors import InputError, unknown_name
from cnntrans_tf.recipe import Recipe, tuned_layers, tuning_rate

DEFAULT_HEAD = "auto"
METRICS = ("auto", "accuracy", "macro-f1", "micro-f1")
RECIPES = ("default", "paper")

Builder = TypeVar("Builder", bound=Callable[..., Any])


@dataclasses.dataclass(frozen=True)
class HeadEntry:
    """A head's name, what builds it from a `FeatureSpec`, and how it is trained.

    `fitting` is `gradient`, or the closed form that solves it. A configuration is another head's
    entry with `options` set.
    """

    name: str
    target: str | Callable[..., Any]
    default: Recipe
    paper: Recipe
    options: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    fitting: str = "gradient"

    @property
    def builder(self) -> Callable[..., Any]:
        return pkgutil.resolve_name(self.target) if isinstance(self.target, str) else self.target

    @property
    def module(self) -> str | None:
        """Where a user's head is defined. None for a built-in one."""
        return None if isinstance(self.target, str) else getattr(self.target, "__module__", None)

    def recipe(self, recipe: str | Recipe, options: Mapping[str, Any] | None = None) -> Recipe:
        options = {**self.options, **(options or {})}
        if isinstance(recipe, Recipe):
            return recipe.updated(options)
        if recipe not in RECIPES:
            raise unknown_name("recipe", recipe, RECIPES)
        base = getattr(self, recipe)
        if self.fitting != "gradient":
            if recipe == "paper":
                raise InputError(
                    f"The papers have no recipe for the head {self.name!r}. Name one of theirs, "
                    "such as --head cnn-trans-enc."
                )
            return base.updated(options)
        if recipe == "default" and (layers := tuned_layers(options.get("fine_tune"))):
            base = _for_tuning(base, layers)
        return base.updated(options)


def _for_tuning(frozen: Recipe, layers: int | str) -> Recipe:
    """Few passes at gentle rates."""
    return Recipe(
        base_epochs=2.5,
        learning_rate=min(frozen.learning_rate, 1e-3),
        cnn_learning_rate=frozen.cnn_learning_rate,
        backbone_learning_rate=tuning_rate(layers),
        head_options=frozen.head_options,
    )


_PAPER = Recipe(
    steps=6000,
    batch_size=None,
    schedule="constant",
    warmup=0,
    epsilon=1e-8,
    validation_fraction=0,
    patience=None,
)
_PAPER_PLAIN = _PAPER.updated({"standardize": False, "input_dropout": 0.0})
_PAPER_ENCODER = _PAPER_PLAIN.updated(
    {
        "cnn_learning_rate": 1e-4,
        "schedule": "inverse-sqrt",
        "warmup": 1000 / 6000,
        "beta_2": 0.98,
        "epsilon": 1e-9,
        "dropout": 0.0,
        "initialization": "xavier",
        "feed_forward_ratio": 1.0,
    }
)
_ENCODER = Recipe(
    learning_rate=3e-4, cnn_learning_rate=1e-4, beta_2=0.98, epsilon=1e-9, averaging=0.25
)
# The weight decay starts strong and falls, so one run passes through every strength of
# regularisation, and early stopping picks the one that suits the data.
_LINEAR = Recipe(
    base_epochs=60,
    batch_size=128,
    learning_rate=1e-2,
    schedule="constant",
    weight_decay=10,
    weight_decay_fall=1000,
    averaging=0.06,
    patience=3,
)

_TOKENS = Recipe(learning_rate=5e-4, averaging=0.25)
# How `auto` fine-tunes, if it does. The backbone's rate waits until the depth is known.
_AUTO = _for_tuning(_TOKENS, 0).updated({"backbone_learning_rate": None})
_PAPER_TOKENS = Recipe(
    epochs=5,
    learning_rate=2e-5,
    epsilon=1e-8,
    validation_fraction=0,
    patience=None,
    fine_tune="all",
)

_BUILT_IN = [
    HeadEntry("softmax", "cnntrans_tf.heads:Softmax", _LINEAR, _PAPER_PLAIN),
    HeadEntry("kim-cnn", "cnntrans_tf.heads:KimCNN", _LINEAR, _PAPER_PLAIN),
    HeadEntry(
        "cnn-cls",
        "cnntrans_tf.heads:CNNCLS",
        _LINEAR.updated({"base_epochs": 20}),
        _PAPER_PLAIN.updated({"learning_rate": 1e-4}),
    ),
    HeadEntry("trans-enc", "cnntrans_tf.heads:TransEnc", _ENCODER, _PAPER_ENCODER),
    HeadEntry("cnn-trans-enc", "cnntrans_tf.heads:CNNTransEnc", _ENCODER, _PAPER_ENCODER),
    HeadEntry("tokens", "cnntrans_tf.heads:TokenHead", _TOKENS, _PAPER_TOKENS),
    HeadEntry("kernel", "cnntrans_tf.heads:Kernel", Recipe(), Recipe(), fitting="kernel"),
    HeadEntry("ngrams", "cnntrans_tf.heads:NGrams", Recipe(), Recipe(), fitting="ngrams"),
    HeadEntry("auto", "cnntrans_tf.heads:Kernel", _AUTO, Recipe(), fitting="auto"),
]
STACK_HEADS = ("softmax", "kim-cnn", "cnn-cls", "trans-enc", "cnn-trans-enc")
_entries = {entry.name: entry for entry in _BUILT_IN}


def head_names() -> list[str]:
    return list(_entries)


def find_head(name: str | os.PathLike[str]) -> HeadEntry:
    """A head by its name, a published architecture's name, or a configuration file's path."""
    if isinstance(name, str) and name in _entries:
        return _entries[name]
    if isinstance(name, str) and name in PUBLISHED:
        return dataclasses.replace(_entries["tokens"], name=name, options=PUBLISHED[name])
    if isinstance(name, str | os.PathLike) and Path(name).suffix in (".json", ".toml"):
        head, options = read_configuration(Path(name))
        entry = find_head(head)
        return dataclasses.replace(entry, options={**entry.options, **options})
    hint = "For a head of your own, name its module with --head-module."
    raise unknown_name("head", name, [*_entries, *PUBLISHED], hint)


def entry_for(head: object) -> HeadEntry | None:
    """The entry whose class this model is, if there is one."""
    kind = type(getattr(head, "head", head))  # A fine-tuned model goes by the head that it holds.
    return next((entry for entry in _entries.values() if entry.builder is kind), None)


def register_head(name: str, recipe: Recipe | None = None) -> Callable[[Builder], Builder]:
    """Adds a function or class that takes a `FeatureSpec` and returns a Keras model.

    The model's inputs are named after features, and its output is class probabilities.
    `recipe` is how it trains by default.
    """
    if not isinstance(name, str) or not name.strip() or "," in name:
        raise InputError(f'Give the head a name with no comma: @register_head("x"), not {name!r}.')
    if name in PUBLISHED or any(name == entry.name for entry in _BUILT_IN):
        raise InputError(f"{name!r} is a built-in head. Choose another name.")

    def register(builder: Builder) -> Builder:
        default = recipe or Recipe(base_epochs=10)
        paper = dataclasses.replace(_PAPER, head_options=default.head_options)
        _entries[name] = HeadEntry(name, builder, default, paper)
        return builder

    return register


def import_heads(module: str) -> None:
    """Runs a user's module, given as a `.py` file or a name, so that it registers its heads."""
    folder, name = Path.cwd(), module
    if module.endswith(".py"):
        if not Path(module).is_file():
            raise InputError(f"There is no file {module}. Check --head-module.")
        folder, name = Path(module).resolve().parent, Path(module).stem
    # Last on the path, so that a file in that folder cannot shadow an installed library.
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    importlib.invalidate_caches()
    try:
        found = getattr(importlib.import_module(name), "__file__", None)
    except (ImportError, SyntaxError) as error:
        raise InputError(f"Cannot import the head module {module!r}: {error}.") from error
    if module.endswith(".py") and not (found and Path(found).samefile(module)):
        raise InputError(f"Another module is already named {name!r}. Rename the file {module}.")
