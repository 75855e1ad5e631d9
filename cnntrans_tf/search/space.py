"""A search space: one of the named ones, narrowed by a user's fields."""

import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cnntrans_tf import sizes
from cnntrans_tf.configurations import read_settings
from cnntrans_tf.errors import InputError, unknown_name
from cnntrans_tf.progress import log
from cnntrans_tf.recipe import tuned_layers
from cnntrans_tf.search.dimensions import DEFAULT_SPACE, SPACES, Dimension, Range, dimensions

SpaceLike = str | os.PathLike[str] | Mapping[str, Any]
_FAMILIES = ("stack", "tokens")


class Space:
    """The dimensions to search, for a backbone of the given shape. It loads no TensorFlow.

    Args:
        space: `stack`, `tokens` or `both`, or the path or the fields of a space file.
        shape: The backbone's layers and width.
        fine_tune: Replaces the space's choices of how many layers to tune.
    """

    def __init__(self, space: SpaceLike, shape: tuple[int, int], fine_tune: Any = None) -> None:
        self.shape = shape
        self._arguments = (space, shape, fine_tune)
        self.name, self._source, fields = read_space(space)
        if fine_tune is not None:
            fields = {key: v for key, v in fields.items() if key[1] != "fine_tune"}
            fields["", "fine_tune"] = fine_tune
        every = dimensions(SPACES[self.name], *shape)
        every = [
            d for d in every if self.name == "both" or d.family not in set(_FAMILIES) - {self.name}
        ]
        for family, field in fields:
            known = {d.field: None for d in every if family in ("", d.family)}
            if field not in known:
                name = f"{family}.{field}".lstrip(".")
                hint = f"Those are the fields of the space {self.name!r}."
                raise InputError(f"{self._source}: {unknown_name('field', name, known, hint)}")
        self.dimensions: dict[str, Dimension] = {}
        for dimension in every:
            key = (dimension.family, dimension.field)
            key = key if key in fields else ("", dimension.field)
            if key in fields:
                dimension = dataclasses.replace(
                    dimension, values=self._values(dimension, fields[key])
                )
            if dimension.values and (dimension.parent is None or self.parent_values(dimension)):
                self.dimensions[dimension.name] = dimension
        for field in {field for _, field in fields} - {d.field for d in self.dimensions.values()}:
            log.warning("%s: no model left in the space uses the field %r.", self._source, field)

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker process builds its own, since a dimension holds functions."""
        return Space, self._arguments

    def parent_values(self, dimension: Dimension) -> list[Any]:
        """The values of its parent for which a dimension is active."""
        parent = self.dimensions.get(dimension.parent or "")
        if parent is None:
            return []
        values = parent.values
        choices = (
            range(int(values.min), int(values.max) + 1) if isinstance(values, Range) else values
        )
        return [value for value in choices if dimension.when(value)]

    def tunings(self) -> list[tuple[str, int | str]]:
        """Each family in the space, with each of its choices of `fine_tune`."""
        found = [d for d in self.dimensions.values() if d.field == "fine_tune"]
        return [(d.family, tuned_layers(value)) for d in found for value in d.values]  # type: ignore[union-attr]

    def describe(self) -> dict[str, Any]:
        """Each dimension's values, as JSON."""
        return {
            name: dataclasses.asdict(d.values) if isinstance(d.values, Range) else list(d.values)
            for name, d in self.dimensions.items()
        }

    def configuration(self, values: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
        """The head and the options for `TextClassifier` that one trial's values stand for."""
        options: dict[str, Any] = {}
        active = set()
        for name, d in self.dimensions.items():
            if d.parent is None or (d.parent in active and d.when(values[d.parent])):
                active.add(name)
                options[d.field] = d.rule.kind(values[name])
        head = options.pop("head")
        options["fine_tune"] = tuned_layers(options["fine_tune"])
        if head == "tokens":
            del options["encoder"], options["convolutions"]
            return head, {"encoder_layers": 0, "conv_layers": 0, **options}
        if "layer" in options:
            options["layers"] = [options.pop("layer")]
        if "width" in options:
            options.update(self._widths(head, options.pop("width"), options))
        return head, options

    def _widths(self, head: str, share: float, options: Mapping[str, Any]) -> dict[str, int]:
        """`share` of the default sizes, rounded so that the attention heads divide them."""
        hidden, heads = self.shape[1], options.get("num_heads", 1)
        length = sizes.convolved_length(hidden, options.get("kernel_size", sizes.KERNEL_SIZE))
        width = heads * max(1, int(share * length) // heads)
        if head in ("kim-cnn", "cnn-cls"):
            return {"pooled_dim" if head == "kim-cnn" else "model_dim": width}
        output = max(8, int(share * sizes.default_output_dim(hidden)))
        return {"model_dim": width, "output_dim": output}

    def _values(self, dimension: Dimension, given: Any) -> tuple[Any, ...] | Range:
        rule, place = dimension.rule, f"{self._source}: the field {dimension.field!r}"

        def checked(value: Any) -> Any:
            if dimension.field == "fine_tune" and isinstance(value, int):
                value = "all" if value is True else str(int(value))
            if rule.kind is float and type(value) is int and abs(value) < 2**53:
                value = float(value)
            if type(value) is not rule.kind or not rule.accepts(value):
                raise InputError(f"{place} must be {rule.wanted}, not {value!r:.60}.")
            return value

        if not isinstance(given, Mapping):
            values = given if isinstance(given, list | tuple) else [given]
            if not values:
                raise InputError(f"{place} is an empty list. Give at least one value.")
            return tuple(dict.fromkeys(map(checked, values)))
        if set(given) != {"min", "max"} or rule.kind not in (int, float):
            forms = (
                "a value, a list or {min, max}"
                if rule.kind in (int, float)
                else "a value or a list"
            )
            raise InputError(f"{place} takes {forms}, not {dict(given)!r:.80}.")
        low, high = checked(given["min"]), checked(given["max"])
        if low > high:
            raise InputError(f"{place} has a min of {low}, which is above its max of {high}.")
        if low == high:
            return (low,)
        if rule.kind is int:
            valid = tuple(filter(rule.accepts, range(low, high + 1)))
            return valid if len(valid) <= high - low else Range(low, high)
        return Range(low, high)


def read_space(space: SpaceLike) -> tuple[str, str, dict[tuple[str, str], Any]]:
    """The named space, what to call its source, and its fields by family and name."""
    if isinstance(space, str) and space in SPACES:
        return space, f"the space {space!r}", {}
    if isinstance(space, Mapping):
        source, given = "the space", dict(space)
    elif isinstance(space, str | os.PathLike) and (Path(space).suffix or Path(space).is_file()):
        source, given = os.fspath(space), read_settings(Path(space))
    else:
        raise unknown_name("space", space, SPACES, "Or give a .toml or .json file.")
    name = given.pop("space", DEFAULT_SPACE)
    if not isinstance(name, str) or name not in SPACES:
        raise InputError(
            f"{source}: the field 'space' must be one of {', '.join(SPACES)}, not {name!r:.60}."
        )
    fields = {}
    for key, value in given.items():
        if key in _FAMILIES and isinstance(value, Mapping):
            fields.update({(key, field): item for field, item in value.items()})
        else:
            fields["", key] = value
    return name, source, fields
