"""`cnntrans extract`."""

from argparse import ArgumentParser, Namespace

from cnntrans_tf.cli import options, printing
from cnntrans_tf.records import write_labelled
from cnntrans_tf.records.extraction import extract_examples
from cnntrans_tf.records.labelled import check_labelled_target
from cnntrans_tf.records.store import open_store

SUMMARY = "run the backbone, and fill the cache"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--out", metavar="DIR", help="also write labelled TFRecords here")
    parser.add_argument(
        "--runner", help="an Apache Beam runner; options not listed here go to Beam"
    )
    options.add_data(parser)
    options.add_backbone(parser)


def run(arguments: Namespace) -> printing.Output:
    config, runtime = options.read_backbone(arguments)
    if arguments.out:
        check_labelled_target(arguments.out)
    examples = options.read_data(arguments, need_labels=bool(arguments.out))
    with runtime.placement.together():
        features = extract_examples(examples, open_store(config, runtime), beam=arguments.beam)
        report = features.report
        assert report is not None
        result = {**vars(report), "cache": report.path, "device": runtime.placement.name}
        if arguments.out and runtime.placement.is_chief:
            result["path"] = str(write_labelled(features, arguments.out))
    work = f" ({report.tokens:,} tokens in {report.seconds:.1f} s)" if report.computed else ""
    return result, (
        f"{report.rows:,} rows: {report.computed:,} computed{work}, {report.cached:,} cached, "
        f"{report.truncated:,} truncated\nRecords are in {result['path']}\n"
    )
