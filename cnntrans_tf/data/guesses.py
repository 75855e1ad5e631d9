"""Telling the user what was guessed about a source, and where."""

import logging
from collections.abc import Sequence

from cnntrans_tf.errors import InputError
from cnntrans_tf.runtime.progress import log


class Guesses(list[str]):
    """Each guess is logged once, however often its source is read."""

    def __init__(self, source: str) -> None:
        super().__init__()
        self.source = source

    def report(self, guess: str, level: int = logging.WARNING) -> None:
        if guess not in self:
            self.append(guess)
            log.log(level, "%s: %s", self.source, guess)


def list_places(unit: str, places: Sequence[int | str], count: int | None = None) -> str:
    """The first places of `count`, for a message.

    >>> list_places("line", [4, 5]), list_places("row", [7], count=30)
    ('lines 4, 5', 'rows 7 and 29 more')
    """
    count, shown = count or len(places), places[:20]
    more = f" and {count - len(shown):,} more" if count > len(shown) else ""
    return f"{unit}{'s' if count > 1 else ''} {', '.join(map(str, shown))}{more}"


def empty_error(source: str) -> InputError:
    return InputError(f"{source} is empty. It needs one row for each text.")
