"""Messages and progress bars. Both go to standard error, under the `cnntrans_tf` logger's level."""

import contextlib
import logging
import re
import sys
from collections.abc import Iterator

from tqdm import tqdm


def _escape_message(record: logging.LogRecord) -> bool:
    """A message may quote a label, a column or a file's name."""
    record.msg = escape_controls(record.getMessage())
    record.args = ()
    return True


log = logging.getLogger("cnntrans_tf")
log.addFilter(_escape_message)


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """For work whose messages would mislead."""
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)


def format_size(count: float) -> str:
    return tqdm.format_sizeof(count, "B")


class _Lines:
    """Standard error as a log file takes it: each state of a bar on a line of its own."""

    def write(self, text: str) -> None:
        if text.strip():
            print(text.strip(), file=sys.stderr, flush=True)


def progress_bar(description: str, total: int | None, unit: str, show: bool = True) -> tqdm:
    """A bar with a time estimate. In a log, or at the default level, only slow work shows one."""
    is_terminal = sys.stderr.isatty()
    return tqdm(
        desc=description,
        total=total,
        unit=unit,
        file=sys.stderr if is_terminal else _Lines(),
        position=None if is_terminal else 0,  # A nested bar would move the cursor.
        smoothing=0,
        leave=False,
        delay=0 if is_terminal and log.isEnabledFor(logging.INFO) else 5,
        mininterval=0.2 if is_terminal else 15,
        disable=not (show and log.isEnabledFor(logging.WARNING)),
    )


# The control characters but for tab and line feed, and those that reorder the rest of a line.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def escape_controls(text: str) -> str:
    r"""Spells them out.

    >>> print(escape_controls("\x1b[2Jgone"))
    \x1b[2Jgone
    """
    return _CONTROLS.sub(lambda match: repr(match[0])[1:-1], text)
