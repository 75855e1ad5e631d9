"""`cnntrans compare`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from cnntrans_tf.cli import options, printing
from cnntrans_tf.cli.fields import add_field, add_fields
from cnntrans_tf.comparison.api import ComparisonConfig, compare_heads
from cnntrans_tf.comparison.result import Comparison
from cnntrans_tf.errors import InputError
from cnntrans_tf.export.versions import format_of, newest_version
from cnntrans_tf.model.manifest import MANIFEST_FILE
from cnntrans_tf.runtime.validation import pick
from cnntrans_tf.storage.paths import local_path

SUMMARY = "cross-validate heads or backbones, and test for significance"


def add_arguments(parser: ArgumentParser) -> None:
    add_field(parser, ComparisonConfig, "out", metavar="DIR", required=True)
    add_fields(
        parser, ComparisonConfig, "folds", "seeds", "overwrite", heads="A,B", backbones="A,B"
    )
    options.add_data(parser, nargs="+", help=f"{options.DATA}; several are pooled")
    options.add_backbone(parser)
    options.add_training(parser)


def run(arguments: Namespace) -> printing.Output:
    if len({Path(path).resolve() for path in arguments.data}) < len(arguments.data):
        raise InputError("The same file is named twice. Give each data set once.")
    paths = list(map(Path, arguments.data))
    if any((path / MANIFEST_FILE).exists() or format_of(newest_version(path)) for path in paths):
        raise InputError(
            "compare trains heads on labelled rows, and takes no model. To set a new model against "
            "an old one, run: cnntrans diff OLD NEW DATA"
        )
    config = pick(ComparisonConfig, options.read_training(arguments))
    backbone, runtime = options.read_backbone(arguments)
    sets = {path: options.read_data(arguments, path) for path in arguments.data}
    with runtime.placement.together():
        result = compare_heads(sets, config, backbone, runtime)
    report = str(local_path(arguments.out) / "report.html")
    parts = [f"{name}\n{_heads(one)}{one.verdict}\n" for name, one in result.datasets.items()]
    parts.append(f"Pooled\n{_heads(result)}" if parts else _heads(result))
    if result.pairs and result.protocol["enough_seeds"]:
        matrix = [
            (a, *("-" if value is None else f"{value:.2f}" for value in row.values()))
            for a, row in result.aso.items()
        ]
        note = f"Below {result.protocol['aso_threshold']}, the row is ahead across seeds.\n"
        parts.append(printing.table(("ASO eps_min", *result.aso), matrix) + note)
    text = "\n".join([*parts, f"{result.verdict}\nReport: {report}\n"])
    return {**result.to_dict(), "device": runtime.placement.name, "report": report}, text


def _heads(result: Comparison) -> str:
    metrics = result.protocol["metrics"]
    rows = []
    for name, head in result.heads.items():
        scores = (_spread(**head[metric]) for metric in metrics)
        rows.append((name, *scores, f"{head['parameters']:,}", f"{head['seconds']:.1f}"))
    titles = (f"{title} %" for title in metrics.values())
    return printing.table(("head", *titles, "parameters", "seconds/fit"), rows)


def _spread(mean: float, std: float | None) -> str:
    return f"{100 * mean:.2f}" + ("" if std is None else f" \N{PLUS-MINUS SIGN} {100 * std:.2f}")
