"""`cnntrans train`."""

import dataclasses
from argparse import ArgumentParser, Namespace
from typing import Any

from cnntrans_tf import reports, training
from cnntrans_tf.catalogue import DEFAULT_HEAD, head_names
from cnntrans_tf.cli import options, printing
from cnntrans_tf.data import Columns, Dialect, Examples
from cnntrans_tf.errors import InputError
from cnntrans_tf.model.config import TrainingConfig
from cnntrans_tf.model.folder import check_model_target
from cnntrans_tf.model.precision_check import sample_for_export
from cnntrans_tf.model.training_run import train_model
from cnntrans_tf.model.zero_shot import model_from_names
from cnntrans_tf.runtime.validation import pick
from cnntrans_tf.training.data import TrainingData

SUMMARY = "train a head, score it and save it"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--out", metavar="MODEL", required=True, help="the model folder to write")
    heads = f"{', '.join(head_names())}, a published nas-* architecture or a configuration file"
    parser.add_argument("--head", help=f"{heads} (default: {DEFAULT_HEAD})")
    budget = "time after extraction, such as 20m: auto spends it on fine-tuning"
    parser.add_argument("--budget", help=budget)
    parser.add_argument("--tensorboard", metavar="DIR", help="write TensorBoard logs here")
    options.add_held_out(parser, "left-out rows of DATA, or a tenth for a trained head")
    classes = "a table of label and description. With it alone, no DATA is needed"
    parser.add_argument("--classes", metavar="FILE", help=classes)
    parser.add_argument(
        "--unlabelled", "--unlabeled", metavar="DATA", help="texts to learn from too"
    )
    options.add_report(parser)
    options.add_decision(parser)
    target = "set --min-confidence so that the answered rows reach this, such as 0.95"
    parser.add_argument("--target-accuracy", type=float, metavar="P", help=target)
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
    data, callbacks = _read(arguments), []
    data.report_overlap()
    with runtime.placement.together():
        if arguments.tensorboard and runtime.placement.is_chief:
            runtime.placement.start()
            callbacks.append(training.callbacks.tensorboard(arguments.tensorboard))
        if len(data.train):
            trained = train_model(data, config, backbone, runtime, callbacks)
        else:
            trained = model_from_names(data, config, backbone, runtime)
        model = trained.model.checked_for_export(sample_for_export(data))
        model.save(arguments.out)
        if report:
            reports.model_report.report_training(trained, report)
    manifest = model.manifest
    result = {
        "head": manifest.head,
        "backbone": manifest.backbone["name"],
        "revision": manifest.backbone.get("revision"),
        "layers": trained.model.backbone.shape[0],
        "precision_checks": manifest.precision_checks,
        "plan": next(
            (getattr(rows.report, "plan", None) for rows in trained.features.values()), None
        ),
        "unlabelled": manifest.training.get("unlabelled", 0),
        "device": trained.model.backbone.placement.name,
        "min_confidence": manifest.decision.min_confidence,
        "path": arguments.out,
        "report": arguments.report,
        **manifest.scores,
        "training": manifest.training,
    }
    for name in ("computed", "cached", "truncated"):
        result[name] = sum(getattr(rows.report, name) for rows in trained.features.values())
    return result, _text(result)


def _read(arguments: Namespace) -> TrainingData:
    columns, dialect = pick(Columns, vars(arguments)), pick(Dialect, vars(arguments))
    if not (arguments.data or arguments.classes):
        raise InputError("Give DATA with labelled rows, or --classes FILE to start from names.")
    rows = Examples([], columns=columns, source="the list of classes")
    if arguments.data:
        rows = options.read_files(arguments, whole_rows=bool(arguments.report))
    held_out = arguments.validation, arguments.test
    return TrainingData(rows, *held_out, None, dialect, arguments.classes, arguments.unlabelled)


def _text(result: dict[str, Any]) -> str:
    facts = result["training"]
    members = f" ({' + '.join(facts['members'])})" if "members" in facts else ""
    steps = f"{facts['steps']:,} steps in " if facts["steps"] else ""
    kinds = {
        f"{facts['rows']:,} rows": facts["rows"],
        "class names": facts.get("names"),
        f"{result['unlabelled']:,} unlabelled texts": result["unlabelled"],
    }
    evidence = " and ".join(kind for kind, is_used in kinds.items() if is_used)
    lines = [
        f"Features: {result['computed']:,} rows computed, {result['cached']:,} cached, "
        f"{result['truncated']:,} truncated",
        f"Trained {result['head']}{members} on {evidence}: "
        f"{steps}{facts['seconds']:.0f} s, with {result['backbone']}",
        *(printing.held_out(result) or ["It has no measured score."]),
    ]
    lines.append(f"Saved to {result['path']}\n")
    return "\n".join(lines) + (f"Report: {result['report']}\n" if result["report"] else "")
