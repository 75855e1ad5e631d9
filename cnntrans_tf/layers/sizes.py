"""Default sizes for any stack shape. For 12 x 768 they are the paper's."""

from collections.abc import Sequence
from typing import Any

from cnntrans_tf.backbone.feature_names import SUBSETS
from cnntrans_tf.errors import InputError, unknown_name

KERNEL_SIZE = 5
STRIDE = 2
_HEAD_SIZE = 19

Shape = tuple[int | None, ...]
Config = dict[str, Any]  # A Keras object's arguments, as `get_config` gives them.


def stack_shape(input_shape: Sequence[int | None], layer: str) -> tuple[int, int]:
    if len(input_shape) != 3 or input_shape[1] is None or input_shape[2] is None:
        raise InputError(
            f"{layer} takes [batch, layers, hidden] with fixed layers and hidden sizes, "
            f"but received the shape {tuple(input_shape)}."
        )
    return input_shape[1], input_shape[2]


def chosen_layers(layers: str | Sequence[int], count: int) -> list[int]:
    """The numbers, from 1, of a subset of `count` layers.

    >>> [chosen_layers(name, 8) for name in SUBSETS[1:]]
    [[5, 6, 7, 8], [3, 4, 5, 6], [2, 4, 6, 8]]
    """
    every = list(range(1, count + 1))
    if isinstance(layers, str):
        if layers not in SUBSETS:
            raise unknown_name("subset of layers", layers, SUBSETS, "Or give a list of numbers.")
        middle = every[count // 4 : count - count // 4]
        subsets = [every, every[count // 2 :], middle, every[1 - count % 2 :: 2]]
        return subsets[SUBSETS.index(layers)]
    if not layers or any(number not in every for number in layers):
        raise InputError(f"layers must be numbers from 1 to {count}, not {list(layers)}.")
    return list(layers)


def convolved_length(hidden_dim: int, kernel_size: int) -> int:
    return (hidden_dim - min(kernel_size, hidden_dim)) // STRIDE + 1


def attention_sizes(
    length: int, model_dim: int | None = None, num_heads: int | None = None
) -> tuple[int, int]:
    """The width `d_m` and the number of heads: heads of about 19, as many as fit `length`.

    >>> attention_sizes(382)
    (380, 20)
    """
    if min(size for size in (length, model_dim, num_heads) if size is not None) < 1:
        raise InputError(f"model_dim ({model_dim}) and num_heads ({num_heads}) must be positive.")
    if model_dim is None:
        num_heads = num_heads or max(1, length // _HEAD_SIZE)
        return num_heads * max(1, length // num_heads), num_heads
    if num_heads is None:
        most = max(1, model_dim // _HEAD_SIZE)
        num_heads = next(count for count in range(most, 0, -1) if model_dim % count == 0)
    if model_dim % num_heads:
        raise InputError(f"num_heads ({num_heads}) must divide model_dim ({model_dim}).")
    return model_dim, num_heads


def default_groups(num_layers: int) -> int:
    """Three groups of adjacent layers, or fewer where three would be uneven or single layers."""
    return next((n for n in (3, 2) if num_layers % n == 0 and num_layers > n), 1)


def default_output_dim(hidden_dim: int) -> int:
    return max(8, hidden_dim * 320 // 768)
