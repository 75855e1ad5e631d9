"""The groups of options that commands share, and reading their values back."""

import argparse
import dataclasses
import json
from argparse import ArgumentParser, Namespace
from typing import Any

from cnntrans_tf.backbone.config import DEFAULT_BACKBONE, LONG_TEXTS, BackboneConfig
from cnntrans_tf.catalogue.entry import RECIPES
from cnntrans_tf.data import Columns, Dialect, Examples, read_examples
from cnntrans_tf.data.checks import check_paired
from cnntrans_tf.data.dialect import FORMAT_NAMES, QUOTES
from cnntrans_tf.data.reading import read_several
from cnntrans_tf.data.rows_to_predict import RowsToPredict
from cnntrans_tf.data.table import Guesses, Table
from cnntrans_tf.errors import InputError
from cnntrans_tf.model.folder import StoredModel
from cnntrans_tf.model.manifest import Manifest
from cnntrans_tf.model.trained_model import TrainedModel
from cnntrans_tf.runtime.placement import STRATEGIES
from cnntrans_tf.runtime.precision import PRECISIONS
from cnntrans_tf.runtime.settings import Runtime
from cnntrans_tf.runtime.validation import Count, check_value, pick
from cnntrans_tf.tasks.decision import METRICS, Probability
from cnntrans_tf.training.data import TrainingData

DATA = "a file, a folder of classes, tfds:NAME, or - for standard input"


def add_data(parser: ArgumentParser, **more: Any) -> None:
    parser.add_argument("data", metavar="DATA", **{"help": DATA, **more})
    group = parser.add_argument_group("columns, by name or by place from 1, and found if not given")
    several: dict[str, Any] = {"metavar": "COLUMN", "action": "append"}
    group.add_argument("--text", **several, help="the text; several, as in A,B, are joined")
    group.add_argument("--text-pair", **several, help="the second text of a pair")
    group.add_argument(
        "--label", **several, help="the label; several, as in A,B, hold labels or 0/1"
    )
    group.add_argument("--group", metavar="COLUMN", help="rows that share it are held out together")
    group.add_argument("--weight", metavar="COLUMN", help="how much a row counts in training")
    form = group.add_mutually_exclusive_group()
    for flag, value, meaning in [
        ("--multi-label", True, "a label cell lists several, such as a,b"),
        ("--single-label", False, "a label cell is one label, whatever it holds"),
    ]:
        form.add_argument(flag, dest="multi_label", action="store_const", const=value, help=meaning)
    exact = "take labels as they are spelt: US is not us, and a rare -1 is a class"
    group.add_argument("--exact-labels", action="store_true", help=exact)
    group = parser.add_argument_group("the file, guessed unless given")
    group.add_argument("--format", choices=(*FORMAT_NAMES, "jsonl"))
    group.add_argument("--separator", metavar="MARK", help="one character, or tab")
    group.add_argument("--encoding", metavar="NAME", help="such as utf-8 or cp1252")
    group.add_argument(
        "--header", action=argparse.BooleanOptionalAction, help="whether a row names the columns"
    )
    group.add_argument("--quotes", choices=QUOTES, help="how a quote in a text is written")
    group.add_argument("--sheet", metavar="NAME", help="a workbook's sheet, by name or number")


def read_data(arguments: Namespace, data: str | None = None, **more: Any) -> Examples:
    columns, dialect = pick(Columns, vars(arguments)), pick(Dialect, vars(arguments))
    return read_examples(data or arguments.data, columns, dialect=dialect, **more)


def read_files(arguments: Namespace, whole_rows: bool = False) -> Examples:
    columns, dialect = pick(Columns, vars(arguments)), pick(Dialect, vars(arguments))
    return read_several(arguments.data, columns, dialect, whole_rows)


def add_texts(parser: ArgumentParser) -> None:
    """DATA, or texts on the command line."""
    repeated: dict[str, Any] = {"metavar": "TEXT", "action": "append"}
    parser.add_argument("--input", **repeated, help="a text, in place of DATA. It may be repeated")
    parser.add_argument("--input-pair", **repeated, help="the second text of each --input")
    add_data(parser, nargs="?")


def read_rows_to_predict(arguments: Namespace, manifest: Manifest) -> RowsToPredict:
    columns, dialect = pick(Columns, vars(arguments)), pick(Dialect, vars(arguments))
    rows = RowsToPredict(_texts_or_data(arguments), columns, manifest.columns, dialect)
    check_paired(rows.columns.text_pair is not None, manifest.paired, rows.table.source)
    return rows


def add_held_out(parser: ArgumentParser, share: str) -> None:
    parser.add_argument("--validation", metavar="DATA", help=f"default: {share}")
    parser.add_argument("--test", metavar="DATA", help="rows to score at the end")


def read_training_data(arguments: Namespace) -> TrainingData:
    dialect = pick(Dialect, vars(arguments))
    return TrainingData(read_data(arguments), arguments.validation, arguments.test, dialect=dialect)


def add_backbone(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("backbone")
    sources = (
        "auto to try a short list, a Hugging Face NAME or NAME@REVISION, a KerasHub preset or a "
        f"folder (default: auto for train with the head auto, and else {DEFAULT_BACKBONE})"
    )
    group.add_argument("--backbone", help=sources)
    prompt = "put before each text, as 'query: ' for E5 (default: the one that it declares)"
    group.add_argument("--prompt", metavar="TEXT", help=prompt)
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
    group.add_argument("--seed", type=int, help="for splits and training (default: 0)")
    devices = f"{', '.join(STRATEGIES)}, or with devices, as in mirrored:GPU:0,GPU:1"
    group.add_argument("--strategy", help=devices)
    group.add_argument("--precision", choices=("auto", *PRECISIONS), help="default: auto")
    _add_plan(group)
    add_cache(group)


def read_backbone(arguments: Namespace) -> tuple[BackboneConfig, Runtime]:
    return pick(BackboneConfig, vars(arguments)), pick(Runtime, vars(arguments))


def add_model(parser: ArgumentParser, precision: str | None = None) -> None:
    parser.add_argument("model", metavar="MODEL", help="a folder that train wrote")
    group = parser.add_argument_group("model")
    group.add_argument("--backbone", help="where the model's backbone is now, if it has moved")
    default = f"default: {precision or 'float32 or int8 if trained in it, else auto'}"
    group.add_argument(
        "--precision", choices=("auto", *PRECISIONS), default=precision, help=default
    )
    group.add_argument(
        "--top-k", type=int, default=1, metavar="K", help="also the K likeliest classes"
    )
    _add_min_confidence(group)
    _add_plan(group)
    add_cache(group)
    add_head_module(group)


def load_model(arguments: Namespace, stored: StoredModel) -> TrainedModel:
    check_value("top_k", arguments.top_k, Count)
    if arguments.min_confidence is not None:
        check_value("min_confidence", arguments.min_confidence, Probability)
    model = TrainedModel.load(stored, arguments.backbone, arguments.precision, arguments.cache)
    if arguments.min_confidence is not None:
        model = model.with_min_confidence(arguments.min_confidence)
    return model.with_runtime(plan=arguments.plan)


def add_training(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("training")
    group.add_argument("--recipe", choices=RECIPES, help="default: default")
    tuning = "train the backbone's top K layers too, or all (default: 0, frozen)"
    group.add_argument("--fine-tune", metavar="K", nargs="?", const="all", help=tuning)
    length = group.add_mutually_exclusive_group()
    length.add_argument("--epochs", type=float, metavar="N", help="passes over the rows")
    length.add_argument("--steps", type=int, metavar="N", help="updates of the weights")
    group.add_argument("--batch-size", type=int, metavar="N", help="rows in each step")
    group.add_argument("--learning-rate", type=float, metavar="RATE", help="the schedule's peak")
    other = "any other field of the recipe, or argument of the head"
    group.add_argument("--set", type=_setting, action="append", metavar="NAME=VALUE", help=other)
    add_head_module(group)


def read_training(arguments: Namespace) -> dict[str, Any]:
    """The arguments, with those that change the recipe gathered under `options`."""
    options = dict(arguments.set or [])
    for name in ("epochs", "steps", "batch_size", "learning_rate", "fine_tune"):
        if (value := getattr(arguments, name)) is not None:
            options[name] = value
    return {**vars(arguments), "options": options}


def add_decision(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("choosing labels")
    group.add_argument(
        "--metric", choices=METRICS, help="default: auto, which is macro-f1 on skewed data"
    )
    worth = "what a right answer is worth, or: balanced"
    group.add_argument("--class-weight", type=_weights, metavar="A=2,B=1", help=worth)
    _add_min_confidence(group)


def add_report(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--report", metavar="FILE", help="write a .html page, and FILE-suspects.csv"
    )
    add_overwrite(parser)


def add_overwrite(parser: ArgumentParser) -> None:
    meaning = "let an output replace a file that you made or have edited"
    parser.add_argument("--overwrite", action="store_true", help=meaning)


def input_paths(arguments: Namespace) -> list[str]:
    """All that the command reads, and so must not write over."""
    names = ("data", "validation", "test", "unlabelled", "classes", "examples")
    values = filter(None, (getattr(arguments, name, None) for name in names))
    return [path for value in values for path in ([value] if isinstance(value, str) else value)]


def add_cache(group: argparse._ActionsContainer) -> None:
    group.add_argument("--cache", metavar="DIR", help="default: $CNNTRANS_CACHE, or ./tfrecords")


def add_head_module(group: argparse._ActionsContainer) -> None:
    meaning = "a .py file or a module to import, which defines a head of your own"
    group.add_argument("--head-module", action="append", metavar="MODULE", help=meaning)


def _texts_or_data(arguments: Namespace) -> Table | str:
    texts, pairs = getattr(arguments, "input", None), getattr(arguments, "input_pair", None)
    if (texts is None) == (arguments.data is None):
        raise InputError("Give either DATA, or texts with --input.")
    if pairs and len(pairs) != len(texts or []):
        raise InputError("Give one --input-pair for each --input.")
    if texts is None:
        return arguments.data
    table = Table.of_texts(*filter(None, [texts, pairs]))
    return dataclasses.replace(table, guesses=Guesses("--input"))


def _add_plan(group: argparse._ActionsContainer) -> None:
    meaning = "batches at once and tokens in each, as 2x2048 or lanes:4x512 (default: the fastest)"
    group.add_argument("--plan", help=meaning)


def _add_min_confidence(group: argparse._ActionsContainer) -> None:
    group.add_argument("--min-confidence", type=float, metavar="P", help="give no label below this")


def _weights(text: str) -> str | dict[str, float]:
    try:
        parts = (part.rpartition("=") for part in text.split(","))
        return text if text == "balanced" else {name: float(weight) for name, _, weight in parts}
    except ValueError:
        message = f"expected balanced, or such as spam=5,ham=1, not {text!r}"
        raise argparse.ArgumentTypeError(message) from None


def _setting(text: str) -> tuple[str, object]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, such as dropout=0.1, not {text!r}")
    # Python's spellings too: the string "False" would count as true.
    value = {"True": "true", "False": "false", "None": "null", "none": "null"}.get(value, value)
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value
