"""`cnntrans suggest`."""

from argparse import ArgumentParser, Namespace

import cnntrans_tf as ct
from cnntrans_tf.cli import options, printing
from cnntrans_tf.model.folder import read_model
from cnntrans_tf.reports.tables import save_table, table_file
from cnntrans_tf.runtime.validation import Count, check_value

SUMMARY = "pick the rows that are most worth labelling next"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--rows", type=int, default=100, metavar="N", help="default: 100")
    formats = ".csv, .tsv, .json, .jsonl, .parquet or .xlsx, to fill in and give to train"
    parser.add_argument("--out", metavar="FILE", required=True, help=formats)
    parser.add_argument("--seed", type=int, default=0, help="for the clustering (default: 0)")
    options.add_overwrite(parser)
    options.add_model(parser)
    options.add_data(parser)


def run(arguments: Namespace) -> printing.Output:
    check_value("rows", arguments.rows, Count)
    stored = read_model(arguments.model)
    out = table_file(arguments.out, options.input_paths(arguments), arguments.overwrite)
    pool = options.read_rows_to_predict(arguments, stored.manifest)
    model = options.load_model(arguments, stored)
    suggestions = ct.model.suggestions
    chosen = suggestions.suggest(model, pool, arguments.rows, arguments.seed)
    table = suggestions.to_label(model, pool, chosen)
    save_table(table, out)
    return {"rows": len(chosen), "path": arguments.out}, (
        f"Wrote {len(chosen):,} rows to {arguments.out}\n"
        f"Fill in the column {table.columns[-1]!r}, and add the file to those of train.\n"
    )
