"""Finding a head by its name, and adding the user's own."""

import dataclasses
import importlib
import json
import os
import sys
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from cnntrans_tf.catalogue import stack_heads
from cnntrans_tf.catalogue.dimensions import declared_dimension
from cnntrans_tf.catalogue.entry import PAPER, HeadEntry
from cnntrans_tf.catalogue.solved_heads import AUTO, CENTROIDS, KERNEL, NGRAMS
from cnntrans_tf.catalogue.token_heads import PUBLISHED, TOKENS
from cnntrans_tf.errors import InputError, option, unknown_name
from cnntrans_tf.recipe import Recipe
from cnntrans_tf.storage.paths import PathLike

DEFAULT_HEAD = "auto"

Builder = TypeVar("Builder", bound=Callable[..., Any])

_BUILT_IN = [*stack_heads.ENTRIES, TOKENS, KERNEL, NGRAMS, CENTROIDS, AUTO]
_entries = {entry.name: entry for entry in _BUILT_IN}


def head_names() -> list[str]:
    return list(_entries)


def user_heads() -> list[str]:
    return [name for name, entry in _entries.items() if entry.module]


def find_head(name: PathLike) -> HeadEntry:
    """A head by its name, a published architecture's name, or a configuration file's path."""
    if isinstance(name, str) and name in _entries:
        return _entries[name]
    if isinstance(name, str) and name in PUBLISHED:
        return dataclasses.replace(TOKENS, name=name, options=PUBLISHED[name])
    if isinstance(name, str | os.PathLike) and Path(name).suffix in (".json", ".toml"):
        head, options = read_configuration(Path(name))
        entry = find_head(head)
        return dataclasses.replace(entry, options={**entry.options, **options})
    hint = f"For a head of your own, name its module with {option('head_module')}."
    raise unknown_name("head", name, [*_entries, *PUBLISHED], hint)


def entry_for(head: object) -> HeadEntry | None:
    """The entry whose class this model is, if there is one."""
    kind = type(getattr(head, "head", head))  # A fine-tuned model goes by the head that it holds.
    return next((entry for entry in _entries.values() if entry.builder is kind), None)


def register_head(
    name: str, recipe: Recipe | None = None, space: Mapping[str, Any] | None = None
) -> Callable[[Builder], Builder]:
    """Adds a function or class that takes a `FeatureSpec` and returns a Keras model.

    The model's inputs are named after features, and its output is class probabilities.
    `recipe` is how it trains by default. `space` is what a search tries: for each of its arguments
    or of the recipe's fields, a list of values or `{"min": low, "max": high}`. By default, that is
    the learning rate, from a third of the recipe's to three times it.
    """
    if not isinstance(name, str) or not name.strip() or "," in name:
        raise InputError(f'Give the head a name with no comma: @register_head("x"), not {name!r}.')
    if name in PUBLISHED or any(name == entry.name for entry in _BUILT_IN):
        raise InputError(f"{name!r} is a built-in head. Choose another name.")
    default = recipe or Recipe(base_epochs=10)
    rates = {"min": default.learning_rate / 3, "max": default.learning_rate * 3}
    space = {"learning_rate": rates} if space is None else space
    dimensions = [declared_dimension(name, option, given) for option, given in space.items()]

    def register(builder: Builder) -> Builder:
        paper = dataclasses.replace(PAPER, head_options=default.head_options)
        _entries[name] = HeadEntry(name, builder, default, paper, lambda *shape: dimensions)
        return builder

    return register


def import_heads(module: str) -> None:
    """Runs a user's module, given as a `.py` file or a name, so that it registers its heads."""
    folder = Path.cwd()
    name = module
    if module.endswith(".py"):
        if not Path(module).is_file():
            raise InputError(f"There is no file {module}. Check {option('head_module')}.")
        folder = Path(module).resolve().parent
        name = Path(module).stem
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


def read_settings(path: Path) -> dict[str, Any]:
    """The fields of a small `.json` file, or else of a TOML one."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        settings = json.loads(text) if path.suffix == ".json" else tomllib.loads(text)
    except FileNotFoundError:
        raise InputError(f"There is no file {path}. Check the path.") from None
    except (ValueError, RecursionError) as error:
        kind = "JSON" if path.suffix == ".json" else "TOML"
        raise InputError(f"{path} is not valid {kind}: {error}") from error
    if not isinstance(settings, dict):
        raise InputError(f"{path} must hold one object, with a value for each field.")
    return settings


def read_configuration(path: Path) -> tuple[str, dict[str, Any]]:
    """The file's `head`, and its other fields, which are that head's options."""
    options = read_settings(path)
    head = options.pop("head", None)
    if not isinstance(head, str) or Path(head).suffix:
        raise InputError(f"{path}: the field 'head' must name a head, such as \"tokens\".")
    return head, options
