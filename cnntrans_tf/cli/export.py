"""`cnntrans export`."""

from argparse import ArgumentParser, Namespace

import cnntrans_tf as ct
from cnntrans_tf.cli import options, printing
from cnntrans_tf.data.reading import read_texts
from cnntrans_tf.errors import without_column_options
from cnntrans_tf.export.interface import check_export_target
from cnntrans_tf.model.folder import read_model
from cnntrans_tf.runtime.progress import format_size

SUMMARY = "write the next version for TF Serving"
_SENTENCE = "I ordered this two weeks ago, and it has still not arrived."


def add_arguments(parser: ArgumentParser) -> None:
    options.add_model(parser, precision="float32")
    parser.set_defaults(precision="float32")
    parser.add_argument("dir", metavar="DIR", help="holds the versions")
    check = "texts on which to compare with the training precision"
    parser.add_argument("--check", metavar="DATA", help=check)


def run(arguments: Namespace) -> printing.Output:
    check_export_target(arguments.dir, arguments.precision)
    stored = read_model(arguments.model)
    manifest = stored.manifest
    with without_column_options():
        texts = read_texts(arguments.check, preferred=manifest.columns) if arguments.check else None
    model = options.load_model(arguments, stored)
    if texts is not None:
        model = model.with_precision_check(texts, arguments.precision)
    path = model.export(arguments.dir, arguments.precision, arguments.top_k)
    result: dict[str, object] = {
        "path": str(path),
        "version": int(path.name),
        "classes": [*map(str, manifest.classes)],
    }
    size = sum(file.stat().st_size for file in path.rglob("*") if file.is_file())
    seconds = ct.export.saved_model.export_latency(path, _SENTENCE)
    result |= {"bytes": size, "latency_ms": 1000 * seconds}
    result["precision_checks"] = model.manifest.precision_checks
    return result, (
        f"Exported version {path.name} to {path}\n"
        f"It takes {format_size(size)}, and {1000 * seconds:.0f} ms for one sentence here\n"
    )
