"""`cnntrans search`."""

from argparse import ArgumentParser, Namespace

from cnntrans_tf.cli import options, printing
from cnntrans_tf.cli.fields import add_field, add_fields
from cnntrans_tf.model.config import TrainingConfig
from cnntrans_tf.runtime.budget import format_duration
from cnntrans_tf.runtime.validation import pick
from cnntrans_tf.search.config import SearchConfig
from cnntrans_tf.search.launch import search_heads
from cnntrans_tf.search.summary import Best, Entry, Summary

SUMMARY = "search for the best model in a given time, and save it"


def add_arguments(parser: ArgumentParser) -> None:
    add_fields(parser, SearchConfig, out="MODEL", budget="TIME", space="NAME", fine_tune="K,K")
    add_fields(
        parser, SearchConfig, "tuner", "max_trials", "workers", "restart", max_latency="TIME"
    )
    add_field(parser, TrainingConfig, "head", flag="--baseline", metavar="HEAD")
    options.add_held_out(parser, "15%% of DATA")
    options.add_data(parser)
    options.add_backbone(parser)
    options.add_decision(parser)
    options.add_head_module(parser)


def run(arguments: Namespace) -> printing.Output:
    fine_tune = arguments.fine_tune and arguments.fine_tune.replace(" ", "").split(",")
    config = pick(SearchConfig, {**vars(arguments), "fine_tune": fine_tune})
    baseline = pick(TrainingConfig, {**vars(arguments), "budget": None})
    backbone, runtime = options.read_backbone(arguments)
    data = options.read_training_data(arguments)
    ending = search_heads(data, config, baseline, backbone, runtime, arguments.backbone is not None)
    if ending is None:
        return {"worker": runtime.placement.index, "folder": str(config.folder)}, ""
    summary, selection = ending
    return summary, _text(summary, selection.best)


def _kept(summary: Summary, best: Best) -> str:
    if best.is_baseline:
        return f"the baseline, {best.head}"
    if summary.blend:
        return "a blend of " + " and ".join(f"{m.name} ({m.share:.0%})" for m in summary.blend)
    return "the default head" if best.trial is None else f"trial {best.trial}, {best.head}"


def _cells(entry: Entry) -> tuple[str, ...]:
    name = "baseline" if entry.trial is None else str(entry.trial)
    scores = f"{entry.accuracy:.1%}", f"{entry.brier:.3f}", f"{entry.seconds:.0f}"
    return name, entry.head, str(entry.options["fine_tune"]), *scores


def _text(summary: Summary, best: Best) -> str:
    rows = [
        _cells(entry) for entry in [summary.baseline, *summary.leaderboard[:5]] if not entry.failure
    ]
    lines = [
        f"{summary.trials:,} trial(s), {summary.failed:,} failed, in "
        f"{format_duration(summary.seconds)}\n",
        printing.table(("trial", "head", "tuned layers", *summary.titles, "seconds"), rows),
    ]
    if check := summary.confirmation:
        lines.append(
            f"On {check.rows:,} confirmation rows, the finalist's {check.metric} was "
            f"{check.finalist:.1%} and the baseline's {check.baseline:.1%}."
        )
        if check.finalist < check.baseline and check.baseline_brier is not None:
            lines.append(
                f"Their {summary.titles[1]}s were {check.finalist_brier:.3f} and "
                f"{check.baseline_brier:.3f}, where lower is better."
            )
    if best.latency:
        lines.append(f"The saved model answers one text in {1000 * best.latency:.1f} ms.")
    lines += printing.held_out(summary.validation, summary.test)
    lines.append(f"Saved {_kept(summary, best)}, on {summary.backbone}, to {summary.path}")
    return "\n".join([*lines, f"Report: {summary.report}\n"])
