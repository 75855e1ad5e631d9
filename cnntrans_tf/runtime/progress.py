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


def progress_bar(description: str, total: int | None, unit: str, show: bool = True) -> tqdm:
    """A bar with a time estimate. At the default log level, only slow work shows one."""
    return tqdm(
        desc=description,
        total=total,
        unit=unit,
        file=sys.stderr,
        smoothing=0,
        leave=False,
        delay=0 if log.isEnabledFor(logging.INFO) else 5,
        mininterval=0.2 if sys.stderr.isatty() else 15,
        disable=not (show and log.isEnabledFor(logging.WARNING)),
    )
