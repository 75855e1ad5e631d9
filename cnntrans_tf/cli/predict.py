"""`cnntrans predict`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from cnntrans_tf.cli import options, printing
from cnntrans_tf.data import Columns, Dialect
from cnntrans_tf.data.checks import check_paired
from cnntrans_tf.data.rows_to_predict import RowsToPredict
from cnntrans_tf.data.writing import check_table_target, save_table, write_table
from cnntrans_tf.model.manifest import read_manifest
from cnntrans_tf.runtime.validation import pick

SUMMARY = "add a prediction and a confidence to every row"


def add_arguments(parser: ArgumentParser) -> None:
    formats = ".csv, .tsv, .json, .jsonl, .parquet or .xlsx (default: print CSV)"
    parser.add_argument("--out", metavar="FILE", help=formats)
    options.add_model(parser)
    options.add_data(parser)


def run(arguments: Namespace) -> printing.Output:
    manifest = read_manifest(arguments.model)
    if arguments.out:
        check_table_target(Path(arguments.out))
    columns, dialect = pick(Columns, vars(arguments)), pick(Dialect, vars(arguments))
    rows = RowsToPredict(arguments.data, columns, manifest.columns, dialect)
    check_paired(rows.columns.text_pair is not None, manifest.paired, rows.table.source)
    table = options.load_model(arguments, manifest).predict_table(rows, arguments.top_k)
    if arguments.out:
        save_table(table, Path(arguments.out))
        result = {"rows": rows.count, "path": arguments.out}
        return result, f"Wrote {rows.count:,} rows to {arguments.out}\n"
    if arguments.json:
        predictions = [row for _, row in table.read()]
        return {"rows": rows.count, "path": None, "predictions": predictions}, ""
    write_table(table, arguments.stdout)
    return {}, ""
