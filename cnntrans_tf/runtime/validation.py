"""Checking settings against their annotated types, with messages that say what was wanted."""

import dataclasses
import inspect
import sys
from collections.abc import Callable, Mapping
from typing import Annotated, Any, TypeVar, get_args

import msgspec
import numpy as np
from msgspec import Meta

from cnntrans_tf.errors import InputError, check_choice, is_in_the_shell, option

LARGEST = sys.float_info.max

Count = Annotated[int, Meta(gt=0, description="a whole number above 0")]
Positive = Annotated[float, Meta(gt=0, le=LARGEST, description="a number above 0")]
Share = Annotated[float, Meta(ge=0, lt=1, description="a number from 0 to below 1")]


Settings = TypeVar("Settings")


class Choices:
    """Annotates a field with the words that it may be."""

    def __init__(self, *words: str) -> None:
        self.words = words


def pick(kind: Callable[..., Settings], values: Mapping[str, Any]) -> Settings:
    """A dataclass of settings, from those of the `values` that are its fields and are not None."""
    names = inspect.signature(kind).parameters
    return kind(**{name: values[name] for name in names if values.get(name) is not None})


def check_value(name: str, value: object, kind: object) -> Any:
    """Returns `value` as the type `kind`, whose `Meta` describes it for the error.

    `name` is that of an option, or else a phrase.
    """
    try:
        return msgspec.convert(value.item() if isinstance(value, np.generic) else value, kind)
    except msgspec.ValidationError:
        name = option(name) if name.isidentifier() and is_in_the_shell() else name
        raise InputError(f"{name} must be {_description(kind)}, not {value!r:.60}.") from None


def check_fields(settings: object, owner: str = "") -> None:
    """Checks each field of a dataclass whose type has a description, or choices.

    Fields that are not options are named after their `owner`.
    """
    for field in dataclasses.fields(settings):  # type: ignore[arg-type]
        value = getattr(settings, field.name, None)
        if _description(field.type):
            check_value(f"{owner} {field.name}".strip(), value, field.type)
        elif choices_of(field.type) and value != field.default:
            check_choice(field.name, value, choices_of(field.type))


def choices_of(kind: object) -> tuple[str, ...]:
    if isinstance(kind, Choices):
        return kind.words
    return next(filter(None, map(choices_of, get_args(kind))), ())


def _description(kind: object) -> str | None:
    if isinstance(kind, Meta):
        return kind.description
    return next(filter(None, map(_description, get_args(kind))), None)
