"""`cnntrans diff`."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

import cnntrans_tf as ct
from cnntrans_tf.cli import options, printing
from cnntrans_tf.cli.fields import add_fields
from cnntrans_tf.data import Columns
from cnntrans_tf.data.dialect import Dialect
from cnntrans_tf.model.folder import read_model_or_export
from cnntrans_tf.model.trained_model import TrainedModel
from cnntrans_tf.runtime.progress import format_size
from cnntrans_tf.runtime.settings import Runtime
from cnntrans_tf.runtime.validation import pick

if TYPE_CHECKING:
    from cnntrans_tf.monitoring.difference import Difference

SUMMARY = "check that a new model is no worse than an old one. Status 1 if it is"


def add_arguments(parser: ArgumentParser) -> None:
    for name in ("old", "new"):
        parser.add_argument(name, metavar=name.upper(), help="a model folder or an ONNX export")
    options.add_results(parser, "the rows whose answer changed")
    add_fields(parser, Runtime, cache="DIR")
    options.add_head_module(parser)
    options.add_data(parser, help=f"{options.DATA}. With no labels, only the changes are told")


def run(arguments: Namespace) -> printing.Output:
    stored = [(path, read_model_or_export(path)) for path in (arguments.old, arguments.new)]
    files = options.read_results(arguments)
    old, new = ((path, TrainedModel.load(each, cache=arguments.cache)) for path, each in stored)
    reading = pick(Columns, vars(arguments)), pick(Dialect, vars(arguments))
    result = ct.monitoring.diff_models(old, new, arguments.data, files, *reading)
    return result, _text(result), int(result.worse)


def _text(result: "Difference") -> str:
    sides = result.old, result.new
    rows = [
        ("unanswered", *(f"{side.unanswered:.1%}" for side in sides)),
        ("size", *(format_size(side.bytes) for side in sides)),
        ("one text", *(f"{side.latency_ms:.1f} ms" for side in sides)),
    ]
    lines = [f"The answer changes for {result.changed:,} of {result.rows:,} rows."]
    if result.rows_in_training:
        lines[0] += f" {result.rows_in_training:,} more are left out: a model was trained on them."
    if lead := result.lead:
        rows.insert(0, (lead.metric, f"{lead.old:.1%}", f"{lead.new:.1%}"))
        low, high = (100 * end for end in lead.interval)
        change = f"{100 * lead.difference:+.1f} points (95% interval {low:+.1f} to {high:+.1f})"
        lines.append(f"The difference in {lead.metric} is {change}.")
    for name, classes in {"Added": result.classes.added, "Removed": result.classes.removed}.items():
        if classes:
            lines.append(printing.printable(f"{name} classes: {', '.join(classes)}"))
    parts = [printing.table(("", "old", "new"), rows), "\n".join(lines) + "\n"]
    fallen = [
        (name, f"{each.old:.1%}", f"{each.new:.1%}", f"{each.rows:,}", "yes" if each.worse else "")
        for name, each in result.classes.lower.items()
    ]
    if fallen:
        header = "class whose F1 fell", "old", "new", "rows", "clearly"
        parts.append(printing.class_table(header, fallen))
    return "\n".join([*parts, f"{result.verdict}\n"])
