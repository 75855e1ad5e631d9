"""Keeping users' text from acting on a terminal."""

import re

# The control characters but for tab and line feed, and those that reorder the rest of a line.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def escape_controls(text: str) -> str:
    r"""Spells them out.

    >>> print(escape_controls("\x1b[2Jgone"))
    \x1b[2Jgone
    """
    return _CONTROLS.sub(lambda match: repr(match[0])[1:-1], text)
