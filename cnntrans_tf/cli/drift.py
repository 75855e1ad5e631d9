"""`cnntrans drift`."""

import textwrap
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

import cnntrans_tf as ct
from cnntrans_tf.cli import options, printing
from cnntrans_tf.model.folder import read_model_or_export

if TYPE_CHECKING:
    from cnntrans_tf.monitoring.drift import Drift

SUMMARY = "check that new texts are still like the training rows. Status 1 if not"
_SHOWN = 5  # Classes, and groups.


def add_arguments(parser: ArgumentParser) -> None:
    options.add_results(parser, "the groups of new texts, to label and give to train")
    options.add_model(parser)
    options.add_data(parser)


def run(arguments: Namespace) -> printing.Output:
    stored = read_model_or_export(arguments.model)
    files = options.read_results(arguments)
    pool = options.read_rows_to_predict(arguments, stored.manifest)
    result = ct.monitoring.find_drift(options.load_model(arguments, stored), pool, files)
    return result, _text(result), int(result.drifted)


def _text(result: "Drift") -> str:
    changes = {"out of scope": result.scope}
    changes |= {"mean confidence": result.confidence} if result.classes else {}
    changes |= {f"class {name}": result.classes[name] for name in list(result.classes)[:_SHOWN]}
    rows = [
        (name, f"{change.training:.1%}", f"{change.now:.1%}", "yes" if change.drifted else "")
        for name, change in changes.items()
    ]
    parts = [printing.table((f"{result.rows:,} texts", "training", "now", "drifted"), rows)]
    for number, group in enumerate(result.groups[:_SHOWN], 1):
        lines = [f"Group {number}: {group.rows:,} unusual texts, taken for {group.taken_for}"]
        lines += [
            f"  {textwrap.shorten(text, 100, placeholder='…')}" for text in group.examples[:3]
        ]
        parts.append("".join(f"{printing.printable(line)}\n" for line in lines))
    return "\n".join([*parts, f"{result.verdict}\n"])
