"""The groups of options that commands share, and reading their values back."""

import argparse
import dataclasses
import functools
import json
from argparse import ArgumentParser, Namespace
from typing import Any

from cnntrans_tf.backbone.config import BackboneConfig
from cnntrans_tf.catalogue.entry import RECIPES
from cnntrans_tf.cli.fields import add_field, add_fields
from cnntrans_tf.data import Columns, Dialect, Examples, read_examples
from cnntrans_tf.data.checks import check_paired
from cnntrans_tf.data.reading import read_several
from cnntrans_tf.data.rows_to_predict import RowsToPredict
from cnntrans_tf.data.table import Guesses, Table
from cnntrans_tf.errors import InputError
from cnntrans_tf.model.config import TrainingConfig
from cnntrans_tf.model.folder import StoredModel
from cnntrans_tf.model.manifest import Manifest
from cnntrans_tf.model.trained_model import TrainedModel
from cnntrans_tf.recipe import Options, Recipe
from cnntrans_tf.reports.pages import ResultFiles, result_files
from cnntrans_tf.runtime.settings import Runtime
from cnntrans_tf.runtime.validation import Count, check_value, pick
from cnntrans_tf.tasks.decision import METRICS, Probability
from cnntrans_tf.training.data import TrainingData

DATA = "a file, a folder of classes, tfds:NAME, or - for standard input"


def add_data(parser: ArgumentParser, **more: Any) -> None:
    parser.add_argument("data", metavar="DATA", **{"help": DATA, **more})
    group = parser.add_argument_group("columns, by name or by place from 1, and found if not given")
    for name in ("text", "text_pair", "label"):
        add_field(group, Columns, name, metavar="COLUMN", action="append")
    add_fields(group, Columns, "exact_labels", group="COLUMN", weight="COLUMN")
    add_field(group, Columns, "extra", metavar="A,B", action="append")
    add_fields(group, Columns, "task", order="A,B,C")
    form = group.add_mutually_exclusive_group()
    for flag, value, meaning in [
        ("--multi-label", True, "a label cell lists several, such as a,b"),
        ("--single-label", False, "a label cell is one label, whatever it holds"),
    ]:
        form.add_argument(flag, dest="multi_label", action="store_const", const=value, help=meaning)
    group = parser.add_argument_group("the file, guessed unless given")
    add_fields(group, Dialect, "format", "header", "quotes")
    add_fields(group, Dialect, separator="MARK", encoding="NAME", sheet="NAME")


def read_data(arguments: Namespace, data: str | None = None, **more: Any) -> Examples:
    columns = pick(Columns, vars(arguments))
    dialect = pick(Dialect, vars(arguments))
    return read_examples(data or arguments.data, columns, dialect=dialect, **more)


def read_files(arguments: Namespace, whole_rows: bool = False) -> Examples:
    columns = pick(Columns, vars(arguments))
    dialect = pick(Dialect, vars(arguments))
    return read_several(arguments.data, columns, dialect, whole_rows)


def add_texts(parser: ArgumentParser) -> None:
    """DATA, or texts on the command line."""
    for flag, meaning in {
        "--input": "a text, in place of DATA. It may be repeated",
        "--input-pair": "the second text of each --input",
    }.items():
        parser.add_argument(flag, metavar="TEXT", action="append", help=meaning)
    add_data(parser, nargs="?")


def read_rows_to_predict(arguments: Namespace, manifest: Manifest) -> RowsToPredict:
    columns = pick(Columns, vars(arguments))
    dialect = pick(Dialect, vars(arguments))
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
    add_fields(group, BackboneConfig, "max_length", "long_texts", backbone="NAME", prompt="TEXT")
    add_field(group, BackboneConfig, "layers", metavar="N", type=_number_or_word)
    add_fields(group, Runtime, "precision", "engine", "seed", strategy="NAME", cache="DIR")


def read_backbone(arguments: Namespace) -> tuple[BackboneConfig, Runtime]:
    return pick(BackboneConfig, vars(arguments)), pick(Runtime, vars(arguments))


def add_model(
    parser: ArgumentParser,
    precision: str = "float32 or int8 if trained in it, else auto",
    or_export: bool = False,
) -> None:
    meaning = "a folder that train wrote" + (", or an ONNX export" if or_export else "")
    parser.add_argument("model", metavar="MODEL", help=meaning)
    group = parser.add_argument_group("model")
    group.add_argument("--backbone", help="where the model's backbone is now, if it has moved")
    add_field(group, Runtime, "precision", help=f"default: {precision}")
    add_fields(group, Runtime, "engine", cache="DIR")
    group.add_argument(
        "--top-k", type=int, default=1, metavar="K", help="also the K likeliest classes"
    )
    add_field(group, TrainingConfig, "min_confidence", help="give no label below this probability")
    add_field(group, TrainingConfig, "out_of_scope", metavar="SHARE")
    add_head_module(group)


def load_model(arguments: Namespace, stored: StoredModel) -> TrainedModel:
    check_value("top_k", arguments.top_k, Count)
    if arguments.min_confidence is not None:
        check_value("min_confidence", arguments.min_confidence, Probability)
    runtime = arguments.precision, arguments.cache, arguments.engine or "auto"
    model = TrainedModel.load(stored, arguments.backbone, *runtime)
    if arguments.out_of_scope is not None:
        model = model.with_out_of_scope(arguments.out_of_scope)
    if arguments.min_confidence is None:
        return model
    return model.with_min_confidence(arguments.min_confidence)


def add_training(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("training")
    add_field(group, TrainingConfig, "recipe", choices=RECIPES)
    # A head's own recipe has the defaults of these, so their help must not name Recipe's.
    add = functools.partial(add_field, config=Recipe, show_default=False)
    add(group, name="fine_tune", metavar="K", nargs="?", const="all")
    length = group.add_mutually_exclusive_group()
    add(length, name="epochs", metavar="N")
    add(length, name="steps")
    add(group, name="batch_size")
    add(group, name="learning_rate", metavar="RATE")
    other = "any other field of the recipe, or argument of the head"
    group.add_argument("--set", type=_setting, action="append", metavar="NAME=VALUE", help=other)
    add_head_module(group)


def read_training(arguments: Namespace) -> Options:
    """The arguments, with those that change the recipe gathered under `options`."""
    options = dict(arguments.set or [])
    for name in ("epochs", "steps", "batch_size", "learning_rate", "fine_tune"):
        if (value := getattr(arguments, name)) is not None:
            options[name] = value
    return {**vars(arguments), "options": options}


def add_decision(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("choosing labels")
    add_field(group, TrainingConfig, "metric", choices=METRICS)
    add_field(group, TrainingConfig, "class_weight", type=_weights, metavar="A=2,B=1")
    add_field(group, TrainingConfig, "min_confidence")


def add_report(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--report", metavar="FILE", help="write a .html page, and FILE-suspects.csv"
    )
    add_overwrite(parser)


def add_results(parser: ArgumentParser, rows: str) -> None:
    parser.add_argument("--out", metavar="FILE", help=f"write {rows}")
    parser.add_argument("--report", metavar="FILE", help="write a .html page")
    add_overwrite(parser)


def read_results(arguments: Namespace) -> ResultFiles:
    inputs = input_paths(arguments)
    return result_files(arguments.out, arguments.report, inputs, arguments.overwrite)


def add_overwrite(parser: ArgumentParser) -> None:
    meaning = "let an output replace a file that you made or have edited"
    parser.add_argument("--overwrite", action="store_true", help=meaning)


def input_paths(arguments: Namespace) -> list[str]:
    """All that the command reads, and so must not write over."""
    names = ("data", "validation", "test", "unlabelled", "classes", "examples")
    values = filter(None, (getattr(arguments, name, None) for name in names))
    return [path for value in values for path in ([value] if isinstance(value, str) else value)]


def add_head_module(group: argparse._ActionsContainer) -> None:
    meaning = "a .py file or a module to import, which defines a head of your own"
    group.add_argument("--head-module", action="append", metavar="MODULE", help=meaning)


def _texts_or_data(arguments: Namespace) -> Table | str:
    texts = getattr(arguments, "input", None)
    pairs = getattr(arguments, "input_pair", None)
    if (texts is None) == (arguments.data is None):
        raise InputError("Give either DATA, or texts with --input.")
    if pairs and len(pairs) != len(texts or []):
        raise InputError("Give one --input-pair for each --input.")
    if texts is None:
        return arguments.data
    table = Table.of_texts(*filter(None, [texts, pairs]))
    return dataclasses.replace(table, guesses=Guesses("--input"))


def _number_or_word(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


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
