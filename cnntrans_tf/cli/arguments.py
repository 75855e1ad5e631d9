"""The parser. Each command's file has its `add_arguments`, and a `run` that gives JSON and text."""

import atexit
import contextlib
import gc
import logging
import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence

import cnntrans_tf as ct
from cnntrans_tf.catalogue import import_heads
from cnntrans_tf.cli import (
    cache,
    compare,
    diff,
    distill,
    drift,
    evaluate,
    explain,
    export,
    extract,
    inspect,
    predict,
    search,
    serve,
    suggest,
    train,
)
from cnntrans_tf.errors import ColumnError, InputError, in_the_shell
from cnntrans_tf.runtime.placement import Placement
from cnntrans_tf.runtime.progress import escape_controls, log
from cnntrans_tf.runtime.startup import import_tensorflow
from cnntrans_tf.storage.atomic import to_json

_COMMANDS = [
    inspect,
    extract,
    train,
    evaluate,
    predict,
    explain,
    suggest,
    compare,
    search,
    distill,
    export,
    serve,
    drift,
    diff,
    cache,
]


def parse_arguments(argv: Sequence[str] | None) -> Namespace:
    parser = build_parser()
    arguments, rest = parser.parse_known_args(argv)
    # argparse takes an optional DATA for absent if an option stands between it and MODEL.
    is_late = len(rest) == 1 and (rest[0] == "-" or not rest[0].startswith("-"))
    if is_late and getattr(arguments, "data", "") is None:
        arguments.data = rest.pop()
    if getattr(arguments, "runner", None):
        arguments.beam = [f"--runner={arguments.runner}", *rest]
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    return arguments


def build_parser() -> ArgumentParser:
    parser = ArgumentParser("cnntrans", description="From labelled texts to a served classifier.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {ct.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for command in _COMMANDS:
        name = command.__name__.rpartition(".")[2]
        summary = command.SUMMARY
        # An abbreviation that works today would break when a later option shares its start.
        sub = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        sub.add_argument("--json", action="store_true", help="print one JSON object")
        sub.add_argument("--quiet", action="store_true", help="show only warnings and slow work")
        sub.set_defaults(run=command.run, head_module=[], strategy="auto", beam=None)
        command.add_arguments(sub)
    return parser


@in_the_shell()
def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:  # The process is ours.
        # Tracing makes many objects and little garbage, and at exit none is worth finding.
        gc.set_threshold(100_000, 20, 20)
        atexit.register(gc.freeze)
    try:
        arguments = parse_arguments(argv)
        os.environ["KERAS_BACKEND"] = "tensorflow"
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
        if hasattr(sys.stdout, "reconfigure"):
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
        arguments.stdout = sys.stdout
        # Standard output is for the result alone, whatever a library or a user's head prints.
        with _logging(arguments.quiet), contextlib.redirect_stdout(sys.stderr):
            for module in arguments.head_module:
                import_tensorflow()
                import_heads(module)
            result, text, *status = arguments.run(arguments)
        if not Placement(arguments.strategy).is_chief:
            text = "This worker is done. The chief has the results.\n"
        print(
            to_json(result) + "\n" if arguments.json else escape_controls(text), end="", flush=True
        )
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        print("cnntrans: interrupted. Run it again to reuse what was finished.", file=sys.stderr)
        return 130
    except (InputError, OSError) as error:
        command = ["cnntrans", *(sys.argv[1:] if argv is None else argv)]
        message = error.message(*command) if isinstance(error, ColumnError) else str(error)
        print(f"cnntrans: error: {escape_controls(message)}", file=sys.stderr)
        if arguments.json:
            print(to_json({"error": message}), flush=True)
        return 2
    return sum(status)


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return ("warning: " if record.levelno >= logging.WARNING else "") + record.getMessage()


@contextlib.contextmanager
def _logging(quiet: bool) -> Iterator[None]:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter())
    level = log.level
    propagate = log.propagate
    log.addHandler(handler)
    log.setLevel(logging.WARNING if quiet else logging.INFO)
    log.propagate = False
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        log.propagate = propagate
