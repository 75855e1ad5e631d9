"""`cnntrans train`."""

from argparse import ArgumentParser, Namespace
from typing import Any

from cnntrans_tf import reports, training
from cnntrans_tf.catalogue import DEFAULT_HEAD, head_names
from cnntrans_tf.cli import options, printing
from cnntrans_tf.model.config import TrainingConfig
from cnntrans_tf.model.folder import check_model_target
from cnntrans_tf.model.training_run import train_model
from cnntrans_tf.reports import check_report_target
from cnntrans_tf.runtime.validation import pick

SUMMARY = "train a head, score it and save it"
_SUGGESTION = (
    "For a better score, try --backbone auto, which finds the backbone that suits the data.\n"
)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--out", metavar="MODEL", required=True, help="the model folder to write")
    heads = f"{', '.join(head_names())}, a published nas-* architecture or a configuration file"
    parser.add_argument("--head", help=f"{heads} (default: {DEFAULT_HEAD})")
    budget = "time after extraction, such as 20m: auto spends it on fine-tuning"
    parser.add_argument("--budget", help=budget)
    parser.add_argument("--tensorboard", metavar="DIR", help="write TensorBoard logs here")
    options.add_held_out(parser, "a tenth")
    options.add_report(parser)
    options.add_decision(parser)
    options.add_data(parser)
    options.add_backbone(parser)
    options.add_training(parser)


def run(arguments: Namespace) -> printing.Output:
    config = pick(TrainingConfig, options.read_training(arguments))
    backbone, runtime = options.read_backbone(arguments)
    check_model_target(arguments.out)
    check_report_target(arguments.report)
    data, callbacks = options.read_training_data(arguments), []
    with runtime.placement.together():
        if arguments.tensorboard and runtime.placement.is_chief:
            runtime.placement.start()
            callbacks.append(training.callbacks.tensorboard(arguments.tensorboard))
        trained = train_model(data, config, backbone, runtime, callbacks)
        trained.model.save(arguments.out)
        if arguments.report:
            reports.model_report.report_training(trained, arguments.report)
    manifest = trained.model.manifest
    result = {
        "head": manifest.head,
        "backbone": manifest.backbone["name"],
        "revision": manifest.backbone.get("revision"),
        "layers": trained.model.backbone.shape[0],
        "precision_checks": manifest.precision_checks,
        "plan": getattr(trained.features["train"].report, "plan", None),
        "device": trained.model.backbone.placement.name,
        "path": arguments.out,
        "report": arguments.report,
        **manifest.scores,
        "training": manifest.training,
    }
    for name in ("computed", "cached", "truncated"):
        result[name] = sum(getattr(rows.report, name) for rows in trained.features.values())
    return result, _text(result) + ("" if arguments.backbone else _SUGGESTION)


def _text(result: dict[str, Any]) -> str:
    facts = result["training"]
    members = f" ({' + '.join(facts['members'])})" if "members" in facts else ""
    steps = f"{facts['steps']:,} steps in " if facts["steps"] else ""
    lines = [
        f"Features: {result['computed']:,} rows computed, {result['cached']:,} cached, "
        f"{result['truncated']:,} truncated",
        f"Trained {result['head']}{members} on {facts['rows']:,} rows: "
        f"{steps}{facts['seconds']:.0f} s, with {result['backbone']}",
        *printing.held_out(result),
        f"Saved to {result['path']}\n",
    ]
    return "\n".join(lines) + (f"Report: {result['report']}\n" if result["report"] else "")
