"""`cnntrans predict`."""

from argparse import ArgumentParser, Namespace

from cnntrans_tf.cli import options, printing
from cnntrans_tf.data.writing import check_table_target, save_table, write_table
from cnntrans_tf.model.folder import read_model
from cnntrans_tf.storage.paths import local_path

SUMMARY = "add a prediction and a confidence to every row"


def add_arguments(parser: ArgumentParser) -> None:
    formats = ".csv, .tsv, .json, .jsonl, .parquet or .xlsx (default: print CSV)"
    parser.add_argument("--out", metavar="FILE", help=formats)
    escaping = "in CSV or TSV, put ' before each cell that a spreadsheet would run"
    parser.add_argument("--escape-formulas", action="store_true", help=escaping)
    options.add_model(parser)
    options.add_texts(parser)


def run(arguments: Namespace) -> printing.Output:
    stored = read_model(arguments.model)
    if arguments.out:
        check_table_target(local_path(arguments.out))
    rows = options.read_rows_to_predict(arguments, stored.manifest)
    model = options.load_model(arguments, stored)
    table = model.predict_table(rows, arguments.top_k)
    result = {"path": arguments.out, "device": model.backbone.placement.name}
    if arguments.out:
        save_table(table, local_path(arguments.out), arguments.escape_formulas)
        return {"rows": rows.count, **result}, f"Wrote {rows.count:,} rows to {arguments.out}\n"
    if arguments.json:
        predictions = [row for _, row in table.read()]
        return {"rows": rows.count, **result, "predictions": predictions}, ""
    write_table(table, arguments.stdout, escape_formulas=arguments.escape_formulas)
    return {}, ""
