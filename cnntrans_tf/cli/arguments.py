"""The commands and their options."""

import argparse
import json
from collections.abc import Sequence
from typing import Any

from cnntrans_tf.backbone.backbone import LONG_TEXTS
from cnntrans_tf.backbone.checkpoint import DEFAULT_BACKBONE
from cnntrans_tf.backbone.precision import PRECISIONS
from cnntrans_tf.catalogue import DEFAULT_HEAD, METRICS, RECIPES, STACK_HEADS, head_names
from cnntrans_tf.data.dialect import FORMATS, QUOTES
from cnntrans_tf.placement import STRATEGIES
from cnntrans_tf.search.dimensions import DEFAULT_SPACE, DEFAULT_TUNER, SPACES, TUNERS
from cnntrans_tf.version import __version__

Parser = argparse.ArgumentParser
_DATA = "a file, a folder of classes, tfds:NAME, or - for standard input"


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = build_parser()
    arguments, rest = parser.parse_known_args(argv)
    if getattr(arguments, "runner", None):
        arguments.beam = [f"--runner={arguments.runner}", *rest]
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    return arguments


def build_parser() -> Parser:
    parser = Parser(prog="cnntrans", description="From labelled texts to a served classifier.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    any_head = f"{', '.join(head_names())}, a published nas-* architecture or a configuration file"

    def command(name: str, summary: str, *positionals: str) -> Parser:
        # An abbreviation that works today would break when a later option shares its start.
        sub = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        helps = {"data": _DATA, "model": "a folder that train wrote", "dir": "holds the versions"}
        for positional in positionals:
            sub.add_argument(positional, metavar=positional.upper(), help=helps[positional])
        sub.add_argument("--json", action="store_true", help="print one JSON object")
        sub.add_argument("--quiet", action="store_true", help="show only warnings and slow work")
        return sub

    _columns(command("inspect", "show how the data will be read", "data"))

    sub = command("extract", "run the backbone, and fill the cache", "data")
    sub.add_argument("--out", metavar="DIR", help="also write labelled TFRecords here")
    sub.add_argument("--runner", help="an Apache Beam runner; options not listed here go to Beam")
    _columns(sub)
    _backbone(sub)

    sub = command("train", "train a head, score it and save it", "data")
    sub.add_argument("--out", metavar="MODEL", required=True, help="the model folder to write")
    sub.add_argument("--validation", metavar="DATA", help="default: a tenth of DATA")
    sub.add_argument("--test", metavar="DATA", help="rows to score at the end")
    sub.add_argument("--head", default=DEFAULT_HEAD, help=f"{any_head} (default: %(default)s)")
    sub.add_argument(
        "--budget", help="time after extraction, such as 20m: auto spends it on fine-tuning"
    )
    _report(sub)
    _deciding(sub)
    sub.add_argument("--tensorboard", metavar="DIR", help="write TensorBoard logs here")
    _columns(sub)
    _backbone(sub)
    _training(sub)

    sub = command("evaluate", "score a model on labelled rows", "model", "data")
    _report(sub)
    _answering(sub)
    _columns(sub)
    _saved_model(sub)

    sub = command("predict", "add a prediction and a confidence to every row", "model", "data")
    sub.add_argument(
        "--out",
        metavar="FILE",
        help=".csv, .tsv, .json, .jsonl, .parquet or .xlsx (default: print CSV)",
    )
    _answering(sub)
    _columns(sub)
    _saved_model(sub)

    sub = command("compare", "cross-validate heads, and test for significance")
    sub.add_argument("data", metavar="DATA", nargs="+", help=f"{_DATA}; several are pooled")
    sub.add_argument("--out", metavar="DIR", required=True, help="for the runs and the report")
    sub.add_argument(
        "--heads", metavar="A,B", help=f"default: {', '.join(STACK_HEADS)}, and any of your own"
    )
    sub.add_argument("--folds", metavar="K", type=int, default=5, help="default: %(default)s")
    sub.add_argument("--seeds", metavar="N", type=int, default=5, help="default: %(default)s")
    _columns(sub)
    _backbone(sub)
    _training(sub)

    sub = command("search", "search for the best head in a given time, and save it", "data")
    sub.add_argument("--out", metavar="MODEL", required=True, help="the work goes in MODEL-search")
    sub.add_argument("--budget", default="20m", help="the time after extraction (default: 20m)")
    spaces = f"{', '.join(SPACES)} or a space file (default: %(default)s)"
    sub.add_argument("--space", metavar="NAME", default=DEFAULT_SPACE, help=spaces)
    sub.add_argument(
        "--fine-tune", metavar="K,K", help="the layers that may be tuned, such as 0,2,all"
    )
    sub.add_argument("--tuner", choices=TUNERS, default=DEFAULT_TUNER, help="default: %(default)s")
    sub.add_argument(
        "--baseline", metavar="HEAD", default=DEFAULT_HEAD, help="default: %(default)s"
    )
    sub.add_argument("--validation", metavar="DATA", help="default: 15%% of DATA")
    sub.add_argument("--test", metavar="DATA", help="rows to score at the end")
    sub.add_argument("--max-trials", metavar="N", type=int, help="ends the search early")
    sub.add_argument("--workers", metavar="N", type=int, help="default: one for each GPU, or 1")
    sub.add_argument("--max-latency", metavar="TIME", help="for one raw text, such as 50ms")
    sub.add_argument("--restart", action="store_true", help="discard an earlier search there")
    _columns(sub)
    _backbone(sub)
    _deciding(sub)
    _head_module(sub)

    sub = command("export", "write the next version for TF Serving", "model", "dir")
    sub.add_argument(
        "--check", metavar="DATA", help="texts on which to compare with the training precision"
    )
    _answering(sub)
    _saved_model(sub, precision="float32")

    sub = command("cache", "list what the cache holds, or free it")
    sub.add_argument("--backbone", help="only this backbone's entries, by name or fingerprint")
    sub.add_argument("--unused-for", metavar="TIME", help="only those not used for, say, 30d")
    sub.add_argument("--free", action="store_true", help="remove the chosen entries")
    sub.add_argument("--all", action="store_true", help="with --free, choose every entry")
    _cache(sub)
    return parser


def _columns(parser: Parser) -> None:
    group = parser.add_argument_group("columns, by name or by place from 1, and found if not given")
    several: dict[str, Any] = {"metavar": "COLUMN", "action": "append"}
    group.add_argument("--text", **several, help="the text; several, as in A,B, are joined")
    group.add_argument("--text-pair", **several, help="the second text of a pair")
    group.add_argument("--label", metavar="COLUMN", help="the label")
    group.add_argument("--group", metavar="COLUMN", help="rows that share it are held out together")
    form = group.add_mutually_exclusive_group()
    for flag, value, meaning in [
        ("--multi-label", True, "a label cell lists several, such as a,b"),
        ("--single-label", False, "a label cell is one label, whatever it holds"),
    ]:
        form.add_argument(flag, dest="multi_label", action="store_const", const=value, help=meaning)
    group = parser.add_argument_group("the file, guessed unless given")
    group.add_argument("--format", choices=(*FORMATS, "jsonl"))
    group.add_argument("--separator", metavar="MARK", help="one character, or tab")
    group.add_argument("--encoding", metavar="NAME", help="such as utf-8 or cp1252")
    group.add_argument(
        "--header", action=argparse.BooleanOptionalAction, help="whether a row names the columns"
    )
    group.add_argument("--quotes", choices=QUOTES, help="literal: a quote is a plain character")
    group.add_argument("--sheet", metavar="NAME", help="a workbook's sheet, by name or number")


def _report(parser: Parser) -> None:
    parser.add_argument(
        "--report", metavar="FILE", help="write a .html page, and FILE-suspects.csv"
    )


def _deciding(parser: Parser) -> None:
    group = parser.add_argument_group("choosing labels")
    group.add_argument(
        "--metric", choices=METRICS, help="default: auto, which is macro-f1 on skewed data"
    )
    group.add_argument(
        "--class-weight",
        type=_weights,
        metavar="A=2,B=1",
        help="what a right answer is worth, or: balanced",
    )
    _min_confidence(group)


def _answering(parser: Parser) -> None:
    parser.add_argument(
        "--top-k", type=int, default=1, metavar="K", help="also the K likeliest classes"
    )
    _min_confidence(parser)


def _min_confidence(group: Any) -> None:
    group.add_argument("--min-confidence", type=float, metavar="P", help="give no label below this")


def _backbone(parser: Parser) -> None:
    group = parser.add_argument_group("backbone")
    group.add_argument(
        "--backbone",
        default=DEFAULT_BACKBONE,
        help="a Hugging Face name, a KerasHub preset, a folder or auto (default: %(default)s)",
    )
    group.add_argument("--max-length", type=int, metavar="N", help="tokens kept (default: 512)")
    group.add_argument(
        "--long-texts", choices=LONG_TEXTS, help="cut them (default), or pool windows"
    )
    group.add_argument(
        "--layers",
        type=lambda text: int(text) if text.isdecimal() else text,
        metavar="N",
        help="run only the first N; for train also auto, or auto:P to give up P points at most",
    )
    group.add_argument("--seed", type=int, default=0, help="for splits and training (default: 0)")
    group.add_argument(
        "--strategy",
        default="auto",
        help=f"{', '.join(STRATEGIES)}, or with devices, as in mirrored:GPU:0,GPU:1",
    )
    _running(group, "auto")


def _saved_model(parser: Parser, precision: str | None = None) -> None:
    group = parser.add_argument_group("model")
    group.add_argument("--backbone", help="where the model's backbone is now, if it has moved")
    _running(group, precision)
    _head_module(group)


def _running(group: Any, precision: str | None) -> None:
    group.add_argument(
        "--precision",
        choices=("auto", *PRECISIONS),
        default=precision,
        help=f"default: {precision or 'float32 or int8 if trained in it, else auto'}",
    )
    _cache(group)


def _cache(group: Any) -> None:
    group.add_argument("--cache", metavar="DIR", help="default: $CNNTRANS_CACHE, or ./tfrecords")


def _training(parser: Parser) -> None:
    group = parser.add_argument_group("training")
    group.add_argument("--recipe", choices=RECIPES, default="default", help="default: %(default)s")
    group.add_argument(
        "--fine-tune",
        metavar="K",
        nargs="?",
        const="all",
        help="train the backbone's top K layers too, or all (default: 0, frozen)",
    )
    length = group.add_mutually_exclusive_group()
    length.add_argument("--epochs", type=float, metavar="N", help="passes over the rows")
    length.add_argument("--steps", type=int, metavar="N", help="updates of the weights")
    group.add_argument("--batch-size", type=int, metavar="N", help="rows in each step")
    group.add_argument("--learning-rate", type=float, metavar="RATE", help="the schedule's peak")
    group.add_argument(
        "--set",
        type=_setting,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="any other field of the recipe, or argument of the head",
    )
    _head_module(group)


def _head_module(group: Any) -> None:
    group.add_argument(
        "--head-module",
        action="append",
        default=[],
        metavar="MODULE",
        help="a .py file or a module to import, which defines a head of your own",
    )


def _weights(text: str) -> str | dict[str, float]:
    try:
        parts = (part.rpartition("=") for part in text.split(","))
        return text if text == "balanced" else {name: float(weight) for name, _, weight in parts}
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"expected balanced, or such as spam=5,ham=1, not {text!r}"
        ) from None


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, such as dropout=0.1, not {text!r}")
    # Python's spellings too: the string "False" would count as true.
    value = {"True": "true", "False": "false", "None": "null", "none": "null"}.get(value, value)
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value
