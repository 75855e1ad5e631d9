"""`cnntrans export`."""

import functools
import statistics
import timeit
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path

import cnntrans_tf as ct
from cnntrans_tf.cli import options, printing
from cnntrans_tf.data.reading import read_texts
from cnntrans_tf.errors import without_column_options
from cnntrans_tf.export.versions import FORMATS, check_export_target, export_precision
from cnntrans_tf.model.folder import read_model, read_model_or_export
from cnntrans_tf.model.trained_model import TrainedModel
from cnntrans_tf.runtime.progress import format_size

SUMMARY = "write the next version to serve, as a SavedModel or in ONNX"
_SENTENCE = "I ordered this two weeks ago, and it has still not arrived."


def add_arguments(parser: ArgumentParser) -> None:
    options.add_model(parser, precision="float32, or in ONNX int8 if trained in it")
    parser.add_argument("dir", metavar="DIR", help="holds the versions")
    formats = "savedmodel (the default) is for TF Serving, and onnx runs anywhere"
    parser.add_argument("--format", choices=FORMATS, default="savedmodel", help=formats)
    check = "texts on which to compare with the training precision"
    parser.add_argument("--check", metavar="DATA", help=check)


def run(arguments: Namespace) -> printing.Output:
    check_export_target(arguments.dir, arguments.format, arguments.precision)
    stored = read_model(arguments.model)
    manifest = stored.manifest
    precision = arguments.precision or export_precision(manifest.precision, arguments.format)
    with without_column_options():
        texts = read_texts(arguments.check, preferred=manifest.columns) if arguments.check else None
    model = options.load_model(arguments, stored)
    if texts is not None:
        model = model.with_precision_check(texts, precision)
    path = model.export(arguments.dir, precision, arguments.top_k, arguments.format)
    size = sum(file.stat().st_size for file in path.rglob("*") if file.is_file())
    request = _one_request(path, arguments.format)
    seconds = statistics.median(timeit.repeat(request, number=1, repeat=11))
    result = {
        "path": str(path),
        "version": int(path.name),
        "classes": [*map(str, manifest.classes)],
        "bytes": size,
        "latency_ms": 1000 * seconds,
        "precision_checks": model.manifest.precision_checks,
    }
    return result, (
        f"Exported version {path.name} to {path}\n"
        f"It takes {format_size(size)}, and {1000 * seconds:.0f} ms for one sentence here\n"
    )


def _one_request(version: Path, format: str) -> Callable[[], object]:
    """To the export, loaded anew."""
    if format == "savedmodel":
        return ct.export.saved_model.one_request(version, _SENTENCE)
    model = TrainedModel.load(read_model_or_export(version))
    return functools.partial(model.predict, model.example(_SENTENCE))
