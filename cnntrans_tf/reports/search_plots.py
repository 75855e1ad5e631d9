"""Plots for a search."""

import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from cnntrans_tf.reports.figures import WEAK, address, new_figure

_MARKERS = "osD^vP"


def score_over_time(result: dict[str, Any]) -> str:
    figure, axes, rows = _trials(result, "ended", 1 / 60)
    if rows:
        rows = sorted(rows, key=lambda row: row["ended"])
        minutes = [row["ended"] / 60 for row in rows]
        best = np.minimum.accumulate([row["brier"] for row in rows])
        ends = [*minutes, result["seconds"] / 60]
        axes.step(ends, [*best, best[-1]], where="post", color="black", label="best trial so far")
    axes.set_xlim(left=0)
    return _finish(figure, axes, "Minutes into the search")


def score_against_cost(result: dict[str, Any]) -> str:
    figure, axes, _ = _trials(result, "seconds", 1)
    baseline = result["baseline"]
    axes.plot(baseline["seconds"], baseline["brier"], "*", color="black", markersize=13)
    axes.set_xscale("log")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5, 7)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    return _finish(figure, axes, "Seconds of training")


def accuracy_against_latency(result: dict[str, Any]) -> str:
    figure, axes = new_figure(3.4)
    rows = [row for row in result["leaderboard"] if row["failure"] is None and row["latency"]]
    if rows:
        points = [1000 * row["latency"] for row in rows], [100 * row["accuracy"] for row in rows]
        axes.scatter(*points, color=WEAK, linewidths=0, label="trials")
    steps = result.get("gains") or [{**result["baseline"], "choice": "the baseline"}]
    for marker, step in zip(_MARKERS, (step for step in steps if step["latency"]), strict=False):
        label = textwrap.fill(step["choice"], 32)
        axes.plot(1000 * step["latency"], 100 * step["accuracy"], marker, markersize=9, label=label)
    axes.margins(0.1)
    axes.set_xlim(left=0)
    axes.set(xlabel="Milliseconds for one text", ylabel="Validation accuracy, %")
    figure.legend(loc="outside right upper", frameon=False)
    return address(figure)


def _trials(result: dict[str, Any], field: str, unit: float) -> tuple[Figure, Axes, list[Any]]:
    figure, axes = new_figure(3.4)
    rows = [row for row in result["leaderboard"] if row["failure"] is None]
    for number, kind in enumerate(sorted(set(map(_kind, rows)))):
        own = [row for row in rows if _kind(row) == kind]
        axes.scatter(
            [unit * row[field] for row in own],
            [row["brier"] for row in own],
            [14 + 4 * row["epochs"] for row in own],
            marker=_MARKERS[number % len(_MARKERS)],
            alpha=0.75,
            linewidths=0,
            label=kind,
        )
    axes.axhline(result["baseline"]["brier"], color="black", linestyle=":", label="baseline")
    return figure, axes, rows


def _kind(row: dict[str, Any]) -> str:
    return row["head"] + (", tuned" if row["options"]["fine_tune"] else "")


def _finish(figure: Figure, axes: Axes, label: str) -> str:
    axes.set(xlabel=label, ylabel="Brier score (lower is better)")
    figure.legend(loc="outside right upper", frameon=False)
    return address(figure)
