"""`cnntrans predict`."""

import contextlib
import os
import stat
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from typing import TextIO

from cnntrans_tf.cli import options, printing
from cnntrans_tf.model.folder import read_model_or_export
from cnntrans_tf.model.predictions import PREDICTION
from cnntrans_tf.reports.tables import save_table, table_file, write_table

SUMMARY = "add a prediction and a confidence to every row"


def add_arguments(parser: ArgumentParser) -> None:
    formats = ".csv, .tsv, .json, .jsonl, .parquet or .xlsx (default: print CSV)"
    parser.add_argument("--out", metavar="FILE", help=formats)
    escaping = "put ' before each CSV cell that a spreadsheet would run (default: in a file)"
    parser.add_argument("--escape-formulas", action=BooleanOptionalAction, help=escaping)
    column = "names the answer. The other new columns then start with that name"
    parser.add_argument("--prediction-column", default=PREDICTION, metavar="NAME", help=column)
    options.add_overwrite(parser)
    options.add_model(parser, or_export=True)
    options.add_texts(parser)


def run(arguments: Namespace) -> printing.Output:
    stored = read_model_or_export(arguments.model)
    inputs = options.input_paths(arguments)
    out = table_file(arguments.out, inputs, arguments.overwrite) if arguments.out else None
    escape = arguments.escape_formulas
    if escape is None:
        escape = out is not None or _is_file(arguments.stdout)
    rows = options.read_rows_to_predict(arguments, stored.manifest)
    model = options.load_model(arguments, stored)
    table = model.predict_table(rows, arguments.top_k, arguments.prediction_column)
    result = {"path": arguments.out, **printing.hardware(model.runtime)}
    if out:
        save_table(table, out, escape)
        return {"rows": rows.count, **result}, f"Wrote {rows.count:,} rows to {arguments.out}\n"
    if arguments.json:
        predictions = [row for _, row in table.read()]
        return {"rows": rows.count, **result, "predictions": predictions}, ""
    write_table(table, arguments.stdout, "csv", escape)
    return {}, ""


def _is_file(stream: TextIO) -> bool:
    """Whether the shell sends it to a file, and not to a pipe or a terminal."""
    with contextlib.suppress(OSError):  # A stream in memory has no descriptor.
        return stat.S_ISREG(os.fstat(stream.fileno()).st_mode)
    return False
