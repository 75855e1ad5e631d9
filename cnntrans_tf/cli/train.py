"""`cnntrans train`."""

import dataclasses
from argparse import ArgumentParser, Namespace

from cnntrans_tf import reports, training
from cnntrans_tf.catalogue import DEFAULT_HEAD, head_names
from cnntrans_tf.cli import options, printing
from cnntrans_tf.cli.fields import add_field
from cnntrans_tf.data import Columns, Dialect, Examples
from cnntrans_tf.errors import InputError
from cnntrans_tf.model.config import TrainingConfig
from cnntrans_tf.model.folder import check_model_target
from cnntrans_tf.model.manifest import Manifest
from cnntrans_tf.model.precision_check import sample_for_export
from cnntrans_tf.model.training_run import train_model
from cnntrans_tf.runtime.validation import pick
from cnntrans_tf.tasks import find_task
from cnntrans_tf.training.data import TrainingData

SUMMARY = "train a head, score it and save it"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--out", metavar="MODEL", required=True, help="the model folder to write")
    heads = f"{', '.join(head_names())}, a published nas-* architecture or a configuration file"
    add_field(parser, TrainingConfig, "head", help=f"{heads} (default: {DEFAULT_HEAD})")
    add_field(parser, TrainingConfig, "budget", metavar="TIME")
    parser.add_argument("--tensorboard", metavar="DIR", help="write TensorBoard logs here")
    options.add_held_out(parser, "left-out rows of DATA, or a tenth for a trained head")
    classes = "a table of label and description. With it alone, no DATA is needed"
    parser.add_argument("--classes", metavar="FILE", help=classes)
    parser.add_argument(
        "--unlabelled", "--unlabeled", metavar="DATA", help="texts to learn from too"
    )
    add_field(parser, TrainingConfig, "entailment", metavar="NAME")
    options.add_report(parser)
    options.add_decision(parser)
    add_field(parser, TrainingConfig, "target_accuracy")
    add_field(parser, TrainingConfig, "out_of_scope", metavar="SHARE")
    add_field(parser, TrainingConfig, "unknown_label", metavar="NAME")
    options.add_data(parser, nargs="*", help=f"{options.DATA}. Several are joined")
    options.add_backbone(parser)
    options.add_training(parser)


def run(arguments: Namespace) -> printing.Output:
    config = pick(TrainingConfig, options.read_training(arguments))
    backbone, runtime = options.read_backbone(arguments)
    backbone = dataclasses.replace(backbone, backbone=arguments.backbone or config.backbone())
    check_model_target(arguments.out)
    has_rows = any([arguments.data, arguments.validation, arguments.test])
    report = reports.report_files(
        arguments.report, options.input_paths(arguments), arguments.overwrite, has_rows
    )
    data = _read(arguments)
    callbacks = []
    data.report_overlap()
    with runtime.placement.together():
        if arguments.tensorboard and runtime.placement.is_chief:
            runtime.placement.start()
            callbacks.append(training.callbacks.tensorboard(arguments.tensorboard))
        trained = train_model(data, config, backbone, runtime, callbacks)
        model = trained.model.checked_for_export(sample_for_export(data))
        model.save(arguments.out)
        if report:
            reports.model_report.report_training(trained, report)
    manifest = model.manifest
    assert model.backbone is not None
    checkpoint = model.backbone.checkpoint
    counts = {
        name: sum(getattr(rows.report, name) for rows in trained.features.values())
        for name in ("computed", "cached", "truncated")
    }
    result = {
        "head": manifest.head,
        "task": manifest.task,
        "extra": [column.name for column in manifest.encoding],
        "backbone": checkpoint.name,
        "revision": checkpoint.revision,
        "layers": model.backbone.shape[0],
        "precision_checks": manifest.precision_checks,
        "unlabelled": manifest.training.unlabelled,
        "min_confidence": manifest.decision.min_confidence,
        "out_of_scope": manifest.decision.out_of_scope,
        "path": arguments.out,
        "report": arguments.report,
        "training": manifest.training,
        **printing.hardware(runtime),
        **manifest.scores,
        **counts,
    }
    scores = printing.held_out(manifest.scores["validation"], manifest.scores["test"])
    lines = [
        "Features: {computed:,} rows computed, {cached:,} cached, {truncated:,} truncated".format(
            **counts
        ),
        f"{_what_was_trained(manifest)}, with {checkpoint.name}",
        *(scores or ["It has no measured score."]),
        *_column_gains(manifest),
        f"Saved to {arguments.out}",
        *([f"Report: {arguments.report}"] if report else []),
    ]
    return result, "\n".join(lines) + "\n"


def _read(arguments: Namespace) -> TrainingData:
    columns = pick(Columns, vars(arguments))
    dialect = pick(Dialect, vars(arguments))
    if not (arguments.data or arguments.classes):
        raise InputError("Give DATA with labelled rows, or --classes FILE to start from names.")
    rows = Examples([], columns=columns, source="the list of classes")
    if arguments.data:
        rows = options.read_files(arguments, whole_rows=bool(arguments.report))
    held_out = arguments.validation, arguments.test
    more = arguments.classes, arguments.unlabelled, arguments.unknown_label
    return TrainingData(rows, *held_out, None, dialect, *more)


def _column_gains(manifest: Manifest) -> list[str]:
    gains = (manifest.training.columns or {}).items()
    listed = ", ".join(f"{name} {100 * gain:+.1f}" for name, gain in gains)
    return [f"Points that each column adds: {listed}"] if listed else []


def _what_was_trained(manifest: Manifest) -> str:
    record = manifest.training
    members = f" ({' + '.join(record.members)})" if record.members else ""
    steps = f"{record.steps:,} steps in " if record.steps else ""
    kinds = {
        f"{record.rows:,} rows": record.rows,
        "class names": record.names,
        f"{record.unlabelled:,} unlabelled texts": record.unlabelled,
        f"{record.guessed:,} guessed labels": record.guessed,
    }
    evidence = " and ".join(kind for kind, is_used in kinds.items() if is_used)
    kind = "" if find_task(manifest.task).has_classes else "a regressor, "
    return f"Trained {kind}{manifest.head}{members} on {evidence}: {steps}{record.seconds:.0f} s"
