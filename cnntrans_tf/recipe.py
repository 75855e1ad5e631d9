"""How a head is trained."""

import dataclasses
import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any

from cnntrans_tf.errors import InputError, unknown_name

SCHEDULES = ("cosine", "inverse-sqrt", "constant")
_REFERENCE_ROWS = 5000


@dataclasses.dataclass(frozen=True)
class Recipe:
    """The settings of one training run. `docs/training.md` explains each.

    The run's length is `steps` if given, else `epochs`. With neither, it follows the data:
    `base_epochs` passes over 5,000 rows, more over fewer rows, and fewer over more.
    """

    steps: int | None = None
    epochs: float | None = None
    base_epochs: float = 5
    batch_size: int | None = 32
    learning_rate: float = 1e-3
    cnn_learning_rate: float | None = None
    schedule: str = "cosine"
    warmup: float = 0.1
    beta_2: float = 0.999
    epsilon: float = 1e-7
    weight_decay: float = 0.0
    weight_decay_fall: float = 1.0
    label_smoothing: float = 0.0
    averaging: float = 0.0
    validation_fraction: float = 0.1
    patience: int | None = 4
    fine_tune: int | str = 0
    backbone_learning_rate: float | None = 2e-5
    head_options: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.schedule not in SCHEDULES:
            raise unknown_name("schedule", self.schedule, SCHEDULES)
        object.__setattr__(self, "fine_tune", tuned_layers(self.fine_tune))
        for name, (wanted, accepts) in _RULES.items():
            value = getattr(self, name)
            if value is None and name in _OPTIONAL:
                continue
            if isinstance(value, bool) or not isinstance(value, numbers.Real) or not accepts(value):
                raise InputError(f"{name} must be {wanted}, not {value!r}.")

    def updated(self, options: Mapping[str, Any] | None) -> "Recipe":
        """A copy with `options` set. Those that are not fields go to the head's constructor."""
        fields = {field.name for field in dataclasses.fields(self)} - {"head_options"}
        options = options or {}
        own = {name: value for name, value in options.items() if name in fields}
        # Of the two ways to set the length, the later one holds.
        lengths = [name for name in own if name in ("steps", "epochs") and own[name] is not None]
        if lengths[-1:] == ["epochs"]:
            own["steps"] = None
        rest = {name: value for name, value in options.items() if name not in fields}
        return dataclasses.replace(self, **own, head_options={**self.head_options, **rest})

    def plan(self, rows: int) -> tuple[int, int]:
        """The number of steps and the batch size for `rows` training rows.

        A `batch_size` of None is 32, or as large as it takes to see every row in `steps`.
        """
        batch_size = self.batch_size or max(32, math.ceil(rows / (self.steps or rows)))
        batch_size = min(batch_size, rows)
        epochs = self.epochs or max(2, self.base_epochs * math.sqrt(_REFERENCE_ROWS / rows))
        return self.steps or math.ceil(epochs * rows / batch_size), batch_size


def tuned_layers(value: Any) -> int | str:
    """How many layers to tune from the top, or `all`.

    >>> [tuned_layers(value) for value in (False, "2", True)]
    [0, 2, 'all']
    """
    if value is True or value == "all":
        return "all"
    if value is None or value == "none":
        return 0
    if isinstance(value, numbers.Integral | str) and (value is False or str(value).isdecimal()):
        return int(value)
    raise InputError(f"fine_tune must be a number of layers or all, not {value!r}.")


def tuning_rate(layers: int | str) -> float:
    """The default learning rate of tuned layers. Fewer of them bear a higher one."""
    return 5e-5 if layers == "all" else 1e-4


def check_seed(seed: Any) -> None:
    if not isinstance(seed, numbers.Integral) or not 0 <= int(seed) < 2**31:
        raise InputError(f"The seed must be a whole number from 0 to 2**31 - 1, not {seed!r}.")


_Rule = tuple[str, Callable[[Any], bool]]
_COUNT: _Rule = ("a whole number above 0", lambda x: x > 0 and isinstance(x, numbers.Integral))
_POSITIVE: _Rule = ("a number above 0", lambda x: 0 < x < math.inf)
_SHARE: _Rule = ("a number from 0 to below 1", lambda x: 0 <= x < 1)
_RULES: dict[str, _Rule] = {
    **dict.fromkeys(["steps", "batch_size", "patience"], _COUNT),
    **dict.fromkeys(["epochs", "base_epochs", "learning_rate", "cnn_learning_rate"], _POSITIVE),
    **dict.fromkeys(["warmup", "beta_2", "label_smoothing", "averaging"], _SHARE),
    "validation_fraction": _SHARE,
    "epsilon": _POSITIVE,
    "backbone_learning_rate": _POSITIVE,
    "weight_decay_fall": _POSITIVE,
    "weight_decay": ("0 or more", lambda x: 0 <= x < math.inf),
}
_OPTIONAL = {"steps", "epochs", "batch_size", "patience"}
_OPTIONAL |= {"cnn_learning_rate", "backbone_learning_rate"}
