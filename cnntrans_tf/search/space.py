"""A search space: one of the named ones, narrowed by a user's fields."""

import dataclasses
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from cnntrans_tf.catalogue import STACK_HEADS, find_head, head_names
from cnntrans_tf.catalogue.dimensions import COUNT, RATE, Dimension, Range, one_of
from cnntrans_tf.catalogue.registry import DEFAULT_HEAD, read_settings
from cnntrans_tf.errors import InputError, unknown_name
from cnntrans_tf.recipe import RATES, VALIDATIONS, Options, tuned_layers
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.runtime.validation import check_value
from cnntrans_tf.search import default_space
from cnntrans_tf.search.trial import Trial
from cnntrans_tf.storage.paths import PathLike


@dataclasses.dataclass(frozen=True)
class Preset:
    """A named space, and how it is searched. The defaults are the papers'.

    Attributes:
        heads: Gives those that are searched. A space file may also name the `spare_heads`.
        dimensions: Gives a head's, for a backbone of so many layers and such a width.
        options: What every trial of a head has.
        kinds: The kinds of head that are ranked apart, in the order in which they join the blend.
        default_heads: Those that the blend starts from, fitted as `train` fits them.
        trial_share: The most of the budget that one whole run may take.
        refit_share: The most that may go into fitting a trial again on all rows.
        chooses_backbone: Whether it does so when none is named.
    """

    heads: Callable[[], Sequence[str]]
    spare_heads: Sequence[str] = ()
    dimensions: Callable[[str, int, int], list[Dimension]] = default_space.own_dimensions
    options: Mapping[str, Options] = dataclasses.field(default_factory=dict)
    kinds: Sequence[str] = ("trained",)
    default_heads: Sequence[str] = ()
    trial_share: float = 1 / 3
    refit_share: float = 0.0
    chooses_backbone: bool = False


DEFAULT_SPACE = "all"
SPACES = {
    DEFAULT_SPACE: Preset(
        default_space.heads,
        spare_heads=("ngrams",),
        dimensions=default_space.dimensions,
        options={"tokens": default_space.TOKEN_OPTIONS},
        kinds=("solved", "tokens", "trained"),
        default_heads=(DEFAULT_HEAD,),
        trial_share=1 / 4,
        refit_share=0.4,
        chooses_backbone=True,
    ),
    "stack": Preset(lambda: STACK_HEADS),
    "tokens": Preset(lambda: ("tokens",)),
    "both": Preset(lambda: (*STACK_HEADS, "tokens")),
}
# Any head's recipe has these. They are searched only if a space file gives them values.
LENGTH_FIELDS = {"steps": COUNT, "epochs": RATE, "batch_size": COUNT}
SpaceLike = PathLike | Mapping[str, Any]
FineTuneChoices = int | str | Sequence[int | str] | None


class Space:
    """The dimensions to search, for a backbone of the given shape. It loads no TensorFlow.

    Args:
        space: `all`, `stack`, `tokens` or `both`, or the path or the fields of a space file.
        shape: The backbone's layers and width.
        fine_tune: Replaces the space's choices of how many layers to tune.
    """

    def __init__(
        self, space: SpaceLike | None, shape: tuple[int, int], fine_tune: FineTuneChoices = None
    ) -> None:
        self.shape = shape
        self._arguments = (space, shape, fine_tune)
        self.name, self._source, fields = read_space(space)
        if fine_tune is not None:
            fields = {key: v for key, v in fields.items() if key[1] != "fine_tune"}
            fields["", "fine_tune"] = fine_tune
        heads = [*self.preset.heads(), *self.preset.spare_heads]
        self._own = {head: self.preset.dimensions(head, *shape) for head in heads}
        every = self._merged()
        if {("", "steps"), ("", "epochs")} & fields.keys():  # The user has set the length.
            every = [d for d in every if d.name != "tokens/epochs"]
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
                values = self._values(dimension, fields[key])
                dimension = dataclasses.replace(dimension, values=values)
            if dimension.values and (dimension.parent is None or self.parent_values(dimension)):
                self.dimensions[dimension.name] = dimension
        for field in {field for _, field in fields} - {d.field for d in self.dimensions.values()}:
            log.warning("%s: no model left in the space uses the field %r.", self._source, field)

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker process builds its own, since a dimension holds functions."""
        return Space, self._arguments

    @property
    def preset(self) -> Preset:
        return SPACES[self.name]

    @property
    def heads(self) -> tuple[str, ...]:
        return tuple(self.dimensions["head"].values)  # type: ignore[arg-type]

    def kind(self, values: Mapping[str, Any]) -> str:
        """One of the preset's `kinds`."""
        head = values["head"]
        own = "solved" if find_head(head).is_solved else head
        return own if own in self.preset.kinds else "trained"

    def is_midway(self, trial: Trial) -> bool:
        """Whether it is a token head that stopped before its learning rate had fallen.

        Its lean towards one class or another still swings from step to step. So its score is partly
        luck, and the same run on other rows would end with a lean that nothing has checked.
        """
        return self.kind(trial.values) == "tokens" and trial.result.kept_epoch < VALIDATIONS

    def structure(self, values: Mapping[str, Any]) -> str:
        """The same for trials that differ only in their rates, and so can share a traced step."""
        head, options = self.configuration(values)
        return repr((head, {name: value for name, value in options.items() if name not in RATES}))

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

    def describe(self) -> Options:
        """Each dimension's values, as JSON."""
        return {
            name: dataclasses.asdict(d.values) if isinstance(d.values, Range) else list(d.values)
            for name, d in self.dimensions.items()
        }

    def configuration(self, values: Mapping[str, Any]) -> tuple[str, Options]:
        """The head and the options for `TextClassifier` that one trial's values stand for."""
        options: Options = {}
        active = set()
        for name, d in self.dimensions.items():
            if d.parent is None or (d.parent in active and d.when(values[d.parent])):
                active.add(name)
                options[d.field] = d.domain.kind(values[name])
        head = options.pop("head")
        for d in self._own[head]:
            if d.expand:
                options = d.expand(options.pop(d.field), options) | options
        options |= self.preset.options.get(head, {})
        return head, {**options, "fine_tune": tuned_layers(options.get("fine_tune"))}

    def _merged(self) -> list[Dimension]:
        """The heads' dimensions, each once and after its parent. `head` is the first parent."""
        heads = tuple(self._own)
        every = [Dimension("head", one_of(heads), tuple(self.preset.heads()))]
        every += [Dimension(name, domain, ()) for name, domain in LENGTH_FIELDS.items()]
        for name, d in {d.name: d for own in self._own.values() for d in own}.items():
            users = [head for head, own in self._own.items() if any(x.name == name for x in own)]
            every.append(
                d if d.parent else dataclasses.replace(d, parent="head", when=users.__contains__)
            )
        return every

    def _values(self, dimension: Dimension, given: object) -> tuple[Any, ...] | Range:
        domain = dimension.domain
        place = f"{self._source}: the field {dimension.field!r}"

        def checked(value: object) -> Any:
            if dimension.field == "fine_tune" and isinstance(value, int):
                value = "all" if value is True else str(int(value))
            return check_value(place, value, domain.schema)

        if not isinstance(given, Mapping):
            values = given if isinstance(given, list | tuple) else [given]
            if not values:
                raise InputError(f"{place} is an empty list. Give at least one value.")
            return tuple(dict.fromkeys(map(checked, values)))
        is_number = domain.kind in (int, float)
        if set(given) != {"min", "max"} or not is_number:
            forms = "a value, a list or {min, max}" if is_number else "a value or a list"
            raise InputError(f"{place} takes {forms}, not {dict(given)!r:.80}.")
        low = checked(given["min"])
        high = checked(given["max"])
        if low > high:
            raise InputError(f"{place} has a min of {low}, which is above its max of {high}.")
        valid = tuple(value for value in domain.choices if low <= value <= high)
        if valid and len(valid) <= high - low:  # It has gaps.
            return valid
        return (low,) if low == high else Range(low, high)


def read_space(space: SpaceLike | None) -> tuple[str, str, dict[tuple[str, str], Any]]:
    """The named space, what to call its source, and its fields by family and name."""
    space = DEFAULT_SPACE if space is None else space
    if isinstance(space, str) and space in SPACES:
        return space, f"the space {space!r}", {}
    if isinstance(space, Mapping):
        source = "the space"
        given = dict(space)
    elif isinstance(space, str | os.PathLike) and (Path(space).suffix or Path(space).is_file()):
        source = os.fspath(space)
        given = read_settings(Path(space))
    else:
        raise unknown_name("space", space, SPACES, "Or give a .toml or .json file.")
    # A file narrows `stack` unless it says otherwise, or names a head from outside it.
    heads = given.get("head", [])
    heads = heads if isinstance(heads, list | tuple) else [heads]
    is_stack = all(head in STACK_HEADS for head in heads if isinstance(head, str))
    name = given.pop("space", "stack" if is_stack else DEFAULT_SPACE)
    check_value(f"{source}: the field 'space'", name, one_of(list(SPACES)).schema)
    fields = {}
    for key, value in given.items():
        if key in ("stack", *head_names()) and isinstance(value, Mapping):
            fields.update({(key, field): item for field, item in value.items()})
        else:
            fields["", key] = value
    return name, source, fields
