"""Plots for a comparison."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cnntrans_tf.reports.figures import STRONG, WEAK, address, new_figure


def accuracy_plot(result: dict[str, Any]) -> str:
    """A dot for each seed, and a bar for the mean. Pooled data sets are averaged by seed."""
    figure, axes = _rows(list(result["heads"]), "Accuracy (%)")
    for place, head in enumerate(result["heads"]):
        scores = 100 * np.reshape(result["scores"][head], (-1, result["protocol"]["seeds"])).mean(0)
        offsets = np.linspace(-0.12, 0.12, len(scores) + 2)[1:-1]
        axes.plot(scores, place + offsets, "o", color=STRONG, alpha=0.55, markersize=5)
        axes.vlines(scores.mean(), place - 0.3, place + 0.3, color="black")
    return address(figure)


def difference_plot(result: dict[str, Any]) -> str:
    pairs = result["pairs"]
    names = [f"{pair['a']} \N{MINUS SIGN} {pair['b']}" for pair in pairs]
    figure, axes = _rows(names, "Difference in accuracy (points)")
    axes.axvline(0, color="black", linewidth=0.8)
    for place, pair in enumerate(pairs):
        color = STRONG if pair["winner"] else WEAK
        axes.hlines(place, *(100 * np.array(pair["interval"])), color=color, linewidth=2)
        face = color if pair["winner"] else "white"
        axes.plot(100 * pair["difference"], place, "o", color=color, markerfacecolor=face)
    return address(figure)


def _rows(names: list[str], label: str) -> tuple[Figure, Axes]:
    figure, axes = new_figure(0.8 + 0.32 * len(names), grid="x")
    axes.set_yticks(range(len(names)), names, parse_math=False)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.set_xlabel(label)
    return figure, axes
