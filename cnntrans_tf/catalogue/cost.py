"""The work that fitting a head takes, as multiplications at a bare matrix product's speed."""

from typing import NamedTuple

from cnntrans_tf.backbone.architecture import Architecture
from cnntrans_tf.recipe import VALIDATIONS, Recipe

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
