"""How a head is trained."""

import dataclasses
import math
import numbers
from collections.abc import Mapping
from typing import Annotated, Any

from msgspec import Meta

from cnntrans_tf.errors import InputError, check_choice, option
from cnntrans_tf.runtime.validation import LARGEST, Count, Positive, Share, check_fields

Options = dict[str, Any]  # A recipe's fields and a head's arguments, by name.
SCHEDULES = ("cosine", "inverse-sqrt", "constant")
# A run is cut into this many Keras epochs, whatever its length. Each ends with a validation.
VALIDATIONS = 12
_REFERENCE_ROWS = 5000
# The fields that may differ between runs that share one traced step.
RATES = ("learning_rate", "backbone_learning_rate")


@dataclasses.dataclass(frozen=True)
class Recipe:
    """The settings of one training run. Each head in the catalogue has its own.

    Args:
        steps: Updates of the weights. With it, `epochs` plays no part.
        epochs: Passes over the rows.
        base_epochs: With neither of those, the passes over 5,000 rows. Fewer rows get more passes,
            and more get fewer.
        batch_size: Rows in each step.
        learning_rate: The schedule's peak.
        cnn_learning_rate: A constant rate of their own for CNN[CLS]'s weights.
        schedule: `cosine`, `inverse-sqrt` or `constant`.
        warmup: The share of the steps in which the rate rises.
        beta_2: Adam's.
        epsilon: Adam's.
        weight_decay: At the first step.
        weight_decay_fall: What it has been divided by at the last.
        label_smoothing: The share of each target that is spread over all classes.
        averaging: The share of the run that the weights are averaged over.
        validation_fraction: The share of the rows to hold out, if none are given.
        patience: It stops after so many of its 12 validations with no gain. None never stops.
        fine_tune: How many of the backbone's top layers train too, or `all`.
        backbone_learning_rate: The peak for those layers.
        head_options: Arguments of the head's constructor.
        contrastive: The weight of a supervised contrastive loss on the tuned layers.

    Example:
        ```python
        ct.TextClassifier("cnn-trans-enc", recipe=ct.Recipe(epochs=10, learning_rate=3e-4))
        ```
    """

    steps: Count | None = None
    epochs: Positive | None = None
    base_epochs: Positive = 5
    batch_size: Count | None = 32
    learning_rate: Positive = 1e-3
    cnn_learning_rate: Positive | None = None
    schedule: str = "cosine"
    warmup: Share = 0.1
    beta_2: Share = 0.999
    epsilon: Positive = 1e-7
    weight_decay: Annotated[float, Meta(ge=0, le=LARGEST, description="0 or more")] = 0.0
    weight_decay_fall: Positive = 1.0
    label_smoothing: Share = 0.0
    averaging: Share = 0.0
    validation_fraction: Share = 0.1
    patience: Count | None = 4
    fine_tune: int | str = 0
    backbone_learning_rate: Positive | None = 2e-5
    head_options: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    contrastive: Annotated[float, Meta(ge=0, le=LARGEST, description="0 or more")] = 0.0

    def __post_init__(self) -> None:
        check_choice("schedule", self.schedule, SCHEDULES)
        object.__setattr__(self, "fine_tune", tuned_layers(self.fine_tune))
        check_fields(self, "The recipe's")
        if self.contrastive and not self.fine_tune:
            raise InputError(
                f"A contrastive loss trains the backbone, so it needs {option('fine_tune')} too."
            )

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

    def without_rates(self) -> "Recipe":
        return dataclasses.replace(self, **dict.fromkeys(RATES, 1.0))  # type: ignore[arg-type]

    def plan(self, rows: int) -> tuple[int, int]:
        """The number of steps and the batch size for `rows` training rows.

        A `batch_size` of None is 32, or as large as it takes to see every row in `steps`.
        """
        batch_size = self.batch_size or max(32, math.ceil(rows / (self.steps or rows)))
        batch_size = min(batch_size, rows)
        epochs = self.epochs or max(2, self.base_epochs * math.sqrt(_REFERENCE_ROWS / rows))
        return self.steps or math.ceil(epochs * rows / batch_size), batch_size


def tuned_layers(value: object) -> int | str:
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


def tuning_rate(layers: int | str, hidden_dim: int = 768) -> float:
    """The default learning rate of tuned layers. Fewer or narrower ones bear a higher one."""
    return (5e-5 if layers == "all" else 1e-4) * min(2, max(1, 768 / hidden_dim))
