"""`cnntrans evaluate`."""

from argparse import ArgumentParser, Namespace

from cnntrans_tf import reports
from cnntrans_tf.cli import options, printing
from cnntrans_tf.data.checks import check_pairing
from cnntrans_tf.model.folder import read_model_or_export

SUMMARY = "score a model on labelled rows"


def add_arguments(parser: ArgumentParser) -> None:
    options.add_model(parser, or_export=True)
    options.add_data(parser)
    options.add_report(parser)
    unknown = "rows with this label are right if they get no answer"
    parser.add_argument("--unknown-label", metavar="NAME", help=unknown)


def run(arguments: Namespace) -> printing.Output:
    stored = read_model_or_export(arguments.model)
    manifest = stored.manifest
    report = reports.report_files(
        arguments.report, options.input_paths(arguments), arguments.overwrite
    )
    examples = options.read_data(
        arguments, preferred=manifest.columns, use="test", whole_rows=bool(arguments.report)
    )
    check_pairing(examples, manifest.paired)
    model = options.load_model(arguments, stored)
    top_k = arguments.top_k
    if report:
        result = reports.model_report.report_evaluation(
            model, examples, top_k, report, arguments.unknown_label
        )
    else:
        result = model.evaluate(examples, top_k, unknown_label=arguments.unknown_label)

    text = f"{printing.unseen_first(result)}\n"
    shown = result["unseen"] or result
    rows = [
        (
            name,
            *(f"{share:.1%}" for share in (score["precision"], score["recall"], score["f1"])),
            f"{score['rows']:,}",
        )
        for name, score in sorted(
            shown.get("per_class", {}).items(), key=lambda item: item[1]["f1"]
        )
    ]
    header = ("class, from the weakest", "precision", "recall", "F1", "rows")
    text += f"\n{printing.class_table(header, rows)}" if rows else ""
    if steps := shown.get("coverage"):
        cells = [
            (f"{s['min_confidence']:g}", f"{s['share']:.1%}", f"{s['accuracy']:.1%}") for s in steps
        ]
        text += f"\n{printing.table(('--min-confidence', 'answered', 'accuracy'), cells)}"
    return {**result, **printing.hardware(model.runtime)}, text
