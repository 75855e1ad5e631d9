"""`HeadEntry`: all that training, comparing and searching need to know of a head."""

import dataclasses
import pkgutil
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from cnntrans_tf.backbone.architecture import Architecture
from cnntrans_tf.catalogue.dimensions import Dimension
from cnntrans_tf.errors import InputError, check_choice, option
from cnntrans_tf.recipe import VALIDATIONS, Recipe, tuned_layers, tuning_rate

if TYPE_CHECKING:
    import keras

RECIPES = ("default", "paper")
_GRADIENT_TRAINER = "cnntrans_tf.training.gradient.trainer:GradientTrainer"
# The first paper's protocol, with a plain optimiser.
PAPER = Recipe(
    steps=6000,
    batch_size=None,
    schedule="constant",
    warmup=0,
    epsilon=1e-8,
    validation_fraction=0,
    patience=None,
)


def for_tuning(frozen: Recipe, layers: int | str) -> Recipe:
    """Few passes at gentle rates."""
    return Recipe(
        base_epochs=2.5,
        learning_rate=min(frozen.learning_rate, 1e-3),
        cnn_learning_rate=frozen.cnn_learning_rate,
        backbone_learning_rate=tuning_rate(layers),
        head_options=frozen.head_options,
    )


# The share of that speed which a training step reaches.
_EFFICIENCY = 0.7


class Workload(NamedTuple):
    architecture: Architecture
    train_rows: int
    validation_rows: int
    length: float  # A row's tokens, on average.

    @property
    def attention(self) -> float:
        """Self-attention's multiplications for one token."""
        hidden = self.architecture.hidden_dim
        return 4 * hidden**2 + 2 * hidden * self.length

    @property
    def layer(self) -> float:
        """One row's multiplications in one of the backbone's layers."""
        sizes = self.architecture
        return self.length * (self.attention + 2 * sizes.hidden_dim * sizes.intermediate_dim)


def gradient_cost(recipe: Recipe, work: Workload, per_row: float = 0) -> float:
    """`per_row` is the head's own forward pass. A linear one counts as free."""
    sizes = work.architecture
    tuned = sizes.num_layers if recipe.fine_tune == "all" else int(recipe.fine_tune)
    per_row += tuned * work.layer
    steps, batch_size = recipe.plan(work.train_rows)
    # A gradient costs two forward passes.
    return (3 * steps * batch_size + VALIDATIONS * work.validation_rows) * per_row / _EFFICIENCY


@dataclasses.dataclass(frozen=True)
class HeadEntry:
    """Code is given as `module:name`, and loads when it is needed.

    Attributes:
        target: What builds the Keras model from a `FeatureSpec` and the head's options.
        default: The recipe, and `paper` the published one, if there is one.
        dimensions: Its search space, for a backbone of so many layers and such a width.
        cost: The multiplications that fitting it takes.
        trainer: The `Trainer` that fits it.
        tuning: Turns the default recipe into one for fine-tuning, unless it serves for both.
        options: Set for a configuration, which is another head's entry under fixed options.
    """

    name: str
    target: "str | Callable[..., keras.Model]"
    default: Recipe
    paper: Recipe | None = None
    dimensions: Callable[[int, int], list[Dimension]] = lambda num_layers, hidden_dim: []
    cost: Callable[[Recipe, Workload], float] = gradient_cost
    trainer: str = _GRADIENT_TRAINER
    tuning: Callable[[Recipe, int | str], Recipe] | None = for_tuning
    options: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def builder(self) -> "Callable[..., keras.Model]":
        return pkgutil.resolve_name(self.target) if isinstance(self.target, str) else self.target

    @property
    def module(self) -> str | None:
        """Where a user's head is defined. None for a built-in one."""
        return None if isinstance(self.target, str) else getattr(self.target, "__module__", None)

    @property
    def is_solved(self) -> bool:
        return self.trainer != _GRADIENT_TRAINER

    def recipe(self, recipe: str | Recipe, options: Mapping[str, Any] | None = None) -> Recipe:
        options = {**self.options, **(options or {})}
        if isinstance(recipe, Recipe):
            return recipe.updated(options)
        check_choice("recipe", recipe, RECIPES)
        if recipe == "default":
            layers = tuned_layers(options.get("fine_tune"))
            base = self.tuning(self.default, layers) if layers and self.tuning else self.default
            return base.updated(options)
        if self.paper is None:
            raise InputError(
                f"The papers have no recipe for the head {self.name!r}. Name one of theirs, such "
                f"as {option('head', 'cnn-trans-enc')}."
            )
        return self.paper.updated(options)
