"""What the space `all` changes in its heads' own spaces, and the trials that it starts from."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any

from cnntrans_tf.catalogue import STACK_HEADS, find_head, user_heads
from cnntrans_tf.catalogue.dimensions import RATE, Dimension, Range, between
from cnntrans_tf.recipe import Options, tuning_rate

# A tuned run keeps its last weights: the best epoch on a few rows is mostly the luckiest.
TOKEN_OPTIONS: Options = {"patience": None, "input_dropout": 0.1}
EPOCHS = (1.0, 2.0, 4.0, 8.0, 16.0)
_FEW_ROWS = 5000
_LIGHT_TOKEN_HEADS: dict[str, tuple[Any, ...] | Range] = {
    "encoder_layers": (1,),
    "conv_layers": (1, 2),
    "filters": (50, 100),
    "kernel_size": (3, 5, 7),
    "dense_layers": (1, 2),
    "units": (128,),
    "learning_rate": Range(5e-4, 2e-2),
    "backbone_learning_rate": Range(3e-5, 3e-4),
}


def heads() -> tuple[str, ...]:
    return "tokens", "kernel", *STACK_HEADS, *user_heads()


def own_dimensions(head: str, num_layers: int, hidden_dim: int) -> list[Dimension]:
    return find_head(head).dimensions(num_layers, hidden_dim)


def dimensions(head: str, num_layers: int, hidden_dim: int) -> list[Dimension]:
    """Only token heads are tuned, since a tuned stack could not be blended with a frozen one."""
    own = own_dimensions(head, num_layers, hidden_dim)
    if head != "tokens":
        return [d for d in own if d.name != "stack/fine_tune" and d.parent != "stack/fine_tune"]
    # Tuning the embeddings too costs far more than one more layer, and gains little.
    depths = sorted({n for n in (2, 4, 8, num_layers - 1) if 0 < n < num_layers})
    values = {**_LIGHT_TOKEN_HEADS, "fine_tune": tuple(map(str, depths)) or ("all",)}
    weight = between(float, 0, 100)
    return [
        *(dataclasses.replace(d, values=values.get(d.field, d.values)) for d in own),
        Dimension("tokens/contrastive", weight, (0.0, 1.0), "tokens/fine_tune", lambda x: x != "0"),
        Dimension("tokens/epochs", RATE, EPOCHS),
    ]


def tuning_effort(depths: list[str], rows: int) -> Iterator[Options]:
    """From the most that is worth having down: first fewer layers, and then fewer passes."""
    steps, batch_size = find_head("tokens").default.updated({"base_epochs": 1.5}).plan(rows)
    enough = min(EPOCHS, key=lambda epochs: abs(epochs - steps * batch_size / rows))
    yield from ({"fine_tune": depth, "epochs": enough} for depth in reversed(depths))
    yield from ({"fine_tune": depths[0], "epochs": n} for n in reversed(EPOCHS) if n < enough)


def known_good_tuning(effort: Options, rows: int, hidden_dim: int) -> list[Options]:
    """A linear layer on the tokens' mean, safest first. All but the last share a traced step."""
    usual = tuning_rate(effort["fine_tune"], hidden_dim)
    plain = {"head": "tokens", "encoder": False, "convolutions": False, "pooling": "mean", **effort}
    plain |= {"dense_layers": 1, "contrastive": 0.0}
    trials = [
        plain | {"learning_rate": rate, "backbone_learning_rate": backbone_rate}
        for rate, backbone_rate in itertools.product((2e-3, 1e-2), (usual, usual / 2))
    ]
    return [*trials, trials[0] | {"contrastive": 1.0}] if rows <= _FEW_ROWS else trials


def known_good_frozen(num_layers: int) -> list[Options]:
    """The kernel near its defaults, and each trained head at its own, with the user's first."""
    kernel = {"head": "kernel", "poolings": "cls,mean", "spread": 1.0}
    trials = [kernel | {"rank": 10**6}, kernel | {"poolings": "mean"}, kernel | {"spread": 3.0}]
    stack = {"layer": num_layers, "layers": "all", "width": 1.0, "kernel_size": 5, "num_heads": 20}
    stack |= {"input_dropout": 0.1, "dropout": 0.1, "feed_forward_ratio": 1.0}
    for head in [*user_heads(), "cnn-trans-enc", "softmax"]:
        recipe = find_head(head).default
        own = stack if head in STACK_HEADS else {**vars(recipe), **recipe.head_options}
        trials.append({**own, "head": head, "learning_rate": recipe.learning_rate})
    return trials
