"""The parser. Each command's file has its `add_arguments`, and a `run` that gives JSON and text."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

import cnntrans_tf as ct
from cnntrans_tf.cli import (
    cache,
    compare,
    distill,
    evaluate,
    explain,
    export,
    extract,
    inspect,
    predict,
    search,
    suggest,
    train,
)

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
        name, summary = command.__name__.rpartition(".")[2], command.SUMMARY
        # An abbreviation that works today would break when a later option shares its start.
        sub = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        sub.add_argument("--json", action="store_true", help="print one JSON object")
        sub.add_argument("--quiet", action="store_true", help="show only warnings and slow work")
        sub.set_defaults(run=command.run, head_module=[], strategy="auto", beam=None)
        command.add_arguments(sub)
    return parser
