"""`cnntrans search`."""

from argparse import ArgumentParser, Namespace
from typing import Any

from cnntrans_tf.catalogue import DEFAULT_HEAD
from cnntrans_tf.cli import options, printing
from cnntrans_tf.model.config import TrainingConfig
from cnntrans_tf.runtime.budget import format_duration
from cnntrans_tf.runtime.validation import pick
from cnntrans_tf.search.config import DEFAULT_TUNER, TUNERS, SearchConfig
from cnntrans_tf.search.space import DEFAULT_SPACE, SPACES
from cnntrans_tf.search.starting import search_heads

SUMMARY = "search for the best model in a given time, and save it"


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", metavar="MODEL", required=True, help="the work goes in MODEL-search")
    add("--budget", help="the time after extraction (default: 20m)")
    add("--space", metavar="NAME", help=f"{', '.join(SPACES)} or a file (default: {DEFAULT_SPACE})")
    add("--fine-tune", metavar="K,K", help="the layers that may be tuned, such as 0,2,all")
    add("--tuner", choices=TUNERS, help=f"default: {DEFAULT_TUNER}")
    add("--baseline", dest="head", metavar="HEAD", help=f"default: {DEFAULT_HEAD}")
    add("--max-trials", metavar="N", type=int, help="ends the search early")
    add("--workers", metavar="N", type=int, help="default: one for each GPU, or 1")
    add("--max-latency", metavar="TIME", help="for one raw text, such as 50ms")
    add("--restart", action="store_true", help="discard an earlier search there")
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
    result, models = search_heads(
        options.read_training_data(arguments),
        config,
        baseline,
        backbone,
        runtime,
        arguments.backbone is not None,
    )
    return result, _text(result) if models else ""


def _kept(result: dict[str, Any]) -> str:
    best = result["best"]
    if best["is_baseline"]:
        return f"the baseline, {best['head']}"
    if members := result["blend"]:
        return "a blend of " + " and ".join(f"{m['name']} ({m['share']:.0%})" for m in members)
    return "the default head" if best["trial"] is None else f"trial {best['trial']}, {best['head']}"


def _text(result: dict[str, Any]) -> str:
    rows, best = [], result["best"]
    for row in [result["baseline"], *result["leaderboard"][:5]]:
        if not row.get("failure"):
            model = str(row.get("trial", "baseline")), row["head"], str(row["options"]["fine_tune"])
            rows.append(
                (*model, f"{row['accuracy']:.1%}", f"{row['brier']:.3f}", f"{row['seconds']:.0f}")
            )
    lines = [
        f"{result['trials']:,} trial(s), {result['failed']:,} failed, in "
        f"{format_duration(result['seconds'])}\n",
        printing.table(("trial", "head", "tuned layers", "accuracy", "Brier", "seconds"), rows),
    ]
    if check := result["confirmation"]:
        lines.append(
            f"On {check['rows']:,} confirmation rows, the finalist's {check['metric']} was "
            f"{check['finalist']:.1%} and the baseline's {check['baseline']:.1%}."
        )
        if check["finalist"] < check["baseline"] and check["baseline_brier"] is not None:
            lines.append(
                f"Their Brier scores were {check['finalist_brier']:.3f} and "
                f"{check['baseline_brier']:.3f}, where lower is better."
            )
    if best.get("latency"):
        lines.append(f"The saved model answers one text in {1000 * best['latency']:.1f} ms.")
    where = f"on {result['backbone']}, to {result['path']}\nReport: {result['report']}\n"
    saved = f"Saved {_kept(result)}, {where}"
    return "\n".join([*lines, *printing.held_out(result), saved])
