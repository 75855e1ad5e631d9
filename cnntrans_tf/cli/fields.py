"""A configuration's fields as options. Their types, defaults and help are declared only there."""

import argparse
import dataclasses
import inspect
import re
import types
import typing
from typing import Annotated, Any, get_args, get_origin

from cnntrans_tf.recipe import Options
from cnntrans_tf.runtime.validation import choices_of

_ARGUMENT = re.compile(r"^    (\w+): (.*(?:\n {8}.*)*)", re.MULTILINE)
_PYTHON_ONLY = re.compile(r" In Python, .*")


def add_field(
    group: argparse._ActionsContainer,
    config: type,
    name: str,
    show_default: bool = True,
    **overrides: Any,
) -> None:
    """`overrides` are argparse's, and `flag` for one that is not named as its field is."""
    field = next(field for field in dataclasses.fields(config) if field.name == name)
    kinds = _plain_types(field.type)
    settings: Options = {"dest": name, "help": _help(config, field, show_default)}
    if kinds == {bool}:
        settings["action"] = (
            "store_true" if field.default is False else argparse.BooleanOptionalAction
        )
    elif choices := choices_of(field.type):
        settings["choices"] = choices
    elif kinds in ({int}, {float}):
        settings |= {"type": next(iter(kinds)), "metavar": "N" if kinds == {int} else "P"}
    if field.default is dataclasses.MISSING:
        settings["required"] = True
    flag = overrides.pop("flag", f"--{name.replace('_', '-')}")
    group.add_argument(flag, **settings | overrides)


def add_fields(
    group: argparse._ActionsContainer, config: type, /, *names: str, **metavars: str
) -> None:
    """The fields `names`, and then those that are given a word to stand for their value."""
    for name in names:
        add_field(group, config, name)
    for name, metavar in metavars.items():
        add_field(group, config, name, metavar=metavar)


def _help(config: type, field: dataclasses.Field[Any], show_default: bool) -> str:
    """What the class's docstring says of the field."""
    described = dict(_ARGUMENT.findall(inspect.getdoc(config) or ""))
    text = " ".join(described.get(field.name, "").replace("`", "").split())
    text = _PYTHON_ONLY.sub("", text).replace("%", "%%")
    has_default = field.default not in (None, dataclasses.MISSING) and field.default is not False
    if show_default and has_default and "default" not in text.lower():
        return f"{text} Default: {field.default}."
    return text


def _plain_types(kind: object) -> set[object]:
    """Those that an annotation allows, apart from None."""
    if get_origin(kind) is Annotated:
        return _plain_types(get_args(kind)[0])
    if get_origin(kind) in (types.UnionType, typing.Union):
        return set().union(*map(_plain_types, get_args(kind))) - {type(None)}
    return {kind}
