"""Which texts a model was trained on, as short hashes that do not give the texts back."""

import numpy as np

from cnntrans_tf.data import Examples
from cnntrans_tf.progress import log


def short_keys(keys: np.ndarray) -> np.ndarray:
    """The first 64 bits of each row's key.

    >>> short_keys(np.array(["00000000000001ff" + "a" * 16], "S32")).tolist()
    [511]
    """
    digits = keys.astype("S16").tobytes().decode()
    return np.frombuffer(bytes.fromhex(digits), ">u8").astype("<u8")


def were_seen(examples: Examples, seen: np.ndarray | None) -> np.ndarray:
    """Marks the rows that are among `seen`, and warns of them."""
    marks = np.isin(short_keys(examples.keys), np.zeros(0, "<u8") if seen is None else seen)
    if marks.any():
        log.warning(
            "The model was trained on %d of the %d rows of %s, which flatters their score. %s",
            *(marks.sum(), len(marks), examples.source),
            "Score it on other rows." if marks.all() else "The unseen ones are also scored apart.",
        )
    return marks
