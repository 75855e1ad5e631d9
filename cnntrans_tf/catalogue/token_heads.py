"""The token heads of Kenneweg, Schroeder and Hammer, and their twelve winning architectures."""

from typing import Any

from cnntrans_tf.backbone.feature_names import POOLINGS
from cnntrans_tf.catalogue.dimensions import (
    COUNT,
    ODD,
    RATE,
    SWITCH,
    Dimension,
    Range,
    between,
    one_of,
    tuning_dimensions,
)
from cnntrans_tf.catalogue.entry import HeadEntry, Workload, gradient_cost
from cnntrans_tf.recipe import Recipe

_FIELDS = ["pooling", "dense_layers", "units", "conv_layers", "filters", "kernel_size", "skip"]
_FIELDS += ["encoder_layers", "num_heads"]
# The paper's Table 1, on whole data sets, and its Table 3, on 500 rows.
_WINNERS = {
    "nas-sst2": ("mean", 5, 50, 0, None, None, None, 1, 4),
    "nas-cola": ("cls", 1, None, 0, None, None, None, 0, None),
    "nas-mrpc": ("cls", 4, 74, 4, 107, 7, True, 4, 16),
    "nas-mnli": ("max", 3, 117, 3, 9, 11, True, 0, None),
    "nas-rte": ("cls", 1, None, 0, None, None, None, 0, None),
    "nas-qqp": ("max", 1, None, 2, 159, 7, True, 0, None),
    "nas-sst2-small": ("max", 1, None, 0, None, None, None, 1, 8),
    "nas-cola-small": ("cls", 1, None, 0, None, None, None, 0, None),
    "nas-mrpc-small": ("mean", 2, 60, 2, 90, 7, True, 0, None),
    "nas-mnli-small": ("max", 2, 172, 2, 75, 11, False, 0, None),
    "nas-rte-small": ("mean", 1, None, 5, 14, 5, True, 0, None),
    "nas-qqp-small": ("cls", 2, 122, 1, 43, 11, False, 0, None),
}
PUBLISHED: dict[str, dict[str, Any]] = {
    name: {field: value for field, value in zip(_FIELDS, row, strict=True) if value is not None}
    | {"fine_tune": "all"}
    for name, row in _WINNERS.items()
}


def _space(num_layers: int, hidden_dim: int) -> list[Dimension]:
    def switch(name: str, count: str) -> Dimension:
        return Dimension(name, SWITCH, (False, True), expand=lambda *_: {count: 0})

    depth = between(int, 1, 24)
    divisors = [n for n in range(1, hidden_dim + 1) if hidden_dim % n == 0]
    heads = one_of(divisors, f"a divisor of {hidden_dim}")
    few = tuple(n for n in divisors if n <= 16)
    return [
        switch("tokens/encoder", "encoder_layers"),
        Dimension("tokens/encoder_layers", depth, Range(1, 5), "tokens/encoder"),
        Dimension("tokens/num_heads", heads, few, "tokens/encoder"),
        switch("tokens/convolutions", "conv_layers"),
        Dimension("tokens/conv_layers", depth, Range(1, 5), "tokens/convolutions"),
        Dimension("tokens/filters", COUNT, Range(5, 200), "tokens/convolutions"),
        Dimension("tokens/kernel_size", ODD, (3, 5, 7, 9, 11), "tokens/convolutions"),
        Dimension("tokens/skip", SWITCH, (False, True), "tokens/conv_layers", lambda x: x > 1),
        Dimension("tokens/pooling", one_of(POOLINGS), POOLINGS),
        Dimension("tokens/dense_layers", depth, Range(1, 5)),
        Dimension("tokens/units", COUNT, Range(5, 200), "tokens/dense_layers", lambda x: x > 1),
        Dimension("tokens/learning_rate", RATE, Range(1e-4, 5e-3)),
        *tuning_dimensions(
            "tokens", num_layers, ("0", "2", "all") if num_layers > 2 else ("0", "all")
        ),
    ]


def _cost(recipe: Recipe, work: Workload) -> float:
    hidden = work.architecture.hidden_dim
    options = recipe.head_options
    per_token = options.get("encoder_layers", 0) * (work.attention + 2 * hidden**2)
    if count := options.get("conv_layers", 0):
        filters = options["filters"]
        per_token += options["kernel_size"] * filters * (hidden + (count - 1) * filters)
    return gradient_cost(recipe, work, work.length * per_token)


_DEFAULT = Recipe(learning_rate=5e-4, averaging=0.25)
_PAPER = Recipe(
    epochs=5,
    learning_rate=2e-5,
    epsilon=1e-8,
    validation_fraction=0,
    patience=None,
    fine_tune="all",
)
TOKENS = HeadEntry("tokens", "cnntrans_tf.heads:TokenHead", _DEFAULT, _PAPER, _space, _cost)
