"""Messages and progress bars. Both go to standard error, under the `cnntrans_tf` logger's level."""

import logging
import sys

from tqdm import tqdm

from cnntrans_tf.runtime.terminal import escape_controls


def _escape_message(record: logging.LogRecord) -> bool:
    """A message may quote a label, a column or a file's name."""
    record.msg, record.args = escape_controls(record.getMessage()), ()
    return True


log = logging.getLogger("cnntrans_tf")
log.addFilter(_escape_message)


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
