"""`Plan`: how the backbone's batches share the cores."""

import re
from typing import NamedTuple

from cnntrans_tf.errors import InputError


class Plan(NamedTuple):
    """So many `batches` run at once, each of up to `tokens`.

    With `lanes`, each has its own share of the cores. Without, every op may use them all.

    >>> Plan.parse("lanes:2x512"), str(Plan(1, 2048))
    (Plan(batches=2, tokens=512, lanes=True), '1x2048')
    """

    batches: int
    tokens: int
    lanes: bool = False

    @classmethod
    def parse(cls, text: str) -> "Plan":
        if found := re.fullmatch(r"(lanes:)?([1-9][0-9]?)x([1-9][0-9]*)", str(text)):
            return cls(int(found[2]), int(found[3]), bool(found[1]))
        raise InputError(
            "The plan must be auto, or the batches at once and the tokens in each, such as 2x2048 "
            f"or lanes:4x512, not {text!r}."
        )

    def __str__(self) -> str:
        return f"{'lanes:' if self.lanes else ''}{self.batches}x{self.tokens}"
