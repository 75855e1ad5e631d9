"""How much accuracy `--layers auto` may give up."""

import math

from cnntrans_tf.errors import InputError

DEFAULT_LOSS = 0.5


def allowed_loss(request: str) -> float:
    """Points of accuracy.

    >>> allowed_loss("auto"), allowed_loss("auto:1.5")
    (0.5, 1.5)
    """
    word, _, points = request.partition(":")
    try:
        loss = float(points or DEFAULT_LOSS) if word == "auto" else math.nan
    except ValueError:
        loss = math.nan
    if not 0 <= loss < 100:
        raise InputError(f"layers must be a number, auto or such as auto:1.5, not {request!r}.")
    return loss
