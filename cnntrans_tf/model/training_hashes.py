"""Which texts a model was trained on, as short hashes that do not give the texts back."""

import numpy as np

from cnntrans_tf.data import Examples
from cnntrans_tf.runtime.progress import log


def short_keys(keys: np.ndarray) -> np.ndarray:
    """The first 64 bits of each row's key.

    >>> short_keys(np.array(["00000000000001ff" + "a" * 16], "S32")).tolist()
    [511]
    """
    digits = keys.astype("S16").tobytes().decode()
    return np.frombuffer(bytes.fromhex(digits), ">u8").astype("<u8")


def were_trained_on(examples: Examples, hashes: np.ndarray | None) -> np.ndarray:
    """Marks the rows that are among `hashes`, and warns of them."""
    marks = np.isin(short_keys(examples.keys), np.zeros(0, "<u8") if hashes is None else hashes)
    if marks.any():
        more = "The unseen ones are also scored apart."
        if marks.all():
            more = "Score it on other rows."
        log.warning(
            f"The model was trained on {marks.sum()} of the {len(marks)} rows of "
            f"{examples.source}, which flatters their score. {more}"
        )
    return marks
