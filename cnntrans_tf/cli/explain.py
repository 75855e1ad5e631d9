"""`cnntrans explain`."""

import os
from argparse import ArgumentParser, Namespace

from cnntrans_tf import explanation, reports
from cnntrans_tf.cli import options, printing
from cnntrans_tf.data import read_examples
from cnntrans_tf.data.checks import check_pairing
from cnntrans_tf.errors import without_column_options
from cnntrans_tf.model.folder import read_model_or_export

SUMMARY = "show which words gave each row its label"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--examples", metavar="DATA", help="labelled rows, to show the most similar"
    )
    parser.add_argument("--neighbours", type=int, default=3, metavar="N", help="default: 3")
    parser.add_argument("--report", metavar="FILE", help="also write a .html page")
    options.add_overwrite(parser)
    options.add_model(parser, or_export=True)
    options.add_texts(parser)


def run(arguments: Namespace) -> printing.Output:
    stored = read_model_or_export(arguments.model)
    examples = None
    inputs = options.input_paths(arguments)
    page = arguments.report and reports.page_file(arguments.report, inputs, arguments.overwrite)
    pool = options.read_rows_to_predict(arguments, stored.manifest)
    if arguments.examples:
        with without_column_options():
            examples = read_examples(arguments.examples, preferred=stored.manifest.columns)
        check_pairing(examples, stored.manifest.paired)
    model = options.load_model(arguments, stored)
    found = explanation.Explanations()
    for _, rows in pool.chunks():
        found += explanation.explain(model, rows, examples, arguments.neighbours)
    if page:
        reports.write_explanations_page(found, page)
    if not arguments.json:  # Past the escaping of controls, since these colours are our own.
        colour = arguments.stdout.isatty() and not os.environ.get("NO_COLOR")
        arguments.stdout.write("\n".join(each.to_text(colour) for each in found))
    result = {"rows": len(found), "explanations": [each.to_dict() for each in found]}
    return {**result, "report": arguments.report}, ""
