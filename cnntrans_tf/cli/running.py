"""Running a command: logging, errors and exit statuses."""

import contextlib
import logging
import os
import sys
from collections.abc import Iterator, Sequence

from cnntrans_tf.atomic import to_json
from cnntrans_tf.cli.arguments import parse_arguments
from cnntrans_tf.errors import InputError
from cnntrans_tf.progress import log
from cnntrans_tf.quiet import quiet_libraries


def main(argv: Sequence[str] | None = None) -> int:
    try:
        arguments = parse_arguments(argv)
        from cnntrans_tf.cli import commands

        if hasattr(sys.stdout, "reconfigure"):
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
        arguments.stdout = sys.stdout
        with _logging(arguments.quiet), quiet_libraries():
            # Standard output is for the result alone, whatever a library or a user's head prints.
            with contextlib.redirect_stdout(sys.stderr):
                result, text = commands.run(arguments)
            _print(to_json(result) + "\n" if arguments.json else text)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        print("cnntrans: interrupted. Run it again to reuse what was finished.", file=sys.stderr)
        return 130
    except (InputError, OSError) as error:
        print(f"cnntrans: error: {error}", file=sys.stderr)
        if arguments.json:
            _print(to_json({"error": str(error)}) + "\n")
        return 2
    return 0


def _print(text: str) -> None:
    sys.stdout.write(text)
    sys.stdout.flush()


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return ("warning: " if record.levelno >= logging.WARNING else "") + record.getMessage()


@contextlib.contextmanager
def _logging(quiet: bool) -> Iterator[None]:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter())
    level, propagate = log.level, log.propagate
    log.addHandler(handler)
    log.setLevel(logging.WARNING if quiet else logging.INFO)
    log.propagate = False
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        log.propagate = propagate
