"""Plots for a model's report."""

from typing import Any

import numpy as np

from cnntrans_tf.reports.figures import STRONG, WEAK, address, new_figure


def calibration_plot(result: dict[str, Any]) -> str:
    figure, axes = new_figure(3.6, 4)
    expected, actual, counts = np.array(result["reliability"]).T
    axes.plot([0, 100], [0, 100], color=WEAK, linestyle=":")
    sizes = 8 + 220 * np.sqrt(counts / counts.sum())
    axes.scatter(100 * expected, 100 * actual, sizes, STRONG, alpha=0.75, lw=0, clip_on=False)
    axes.set(xlim=(0, 100), ylim=(0, 100), xlabel="Confidence (%)", ylabel="Right (%)")
    return address(figure)


def layer_plot(result: dict[str, Any]) -> str:
    figure, axes = new_figure(3.6, 4)
    layers = range(1, len(result["layers"]) + 1)
    axes.plot(layers, 100 * np.array(result["layers"]), "o-", color=STRONG)
    axes.set_xticks(layers[:: -(-len(layers) // 12)])
    axes.set(xlabel="Layer", ylabel="Micro-F1 (%)" if result["multi_label"] else "Accuracy (%)")
    return address(figure)


def coverage_plot(result: dict[str, Any]) -> str:
    figure, axes = new_figure(3.6, 4)
    shares, scores = 100 * np.array([[s["share"], s["accuracy"]] for s in result["coverage"]]).T
    axes.plot(shares, scores, "o-", color=STRONG, clip_on=False)
    axes.set(xlim=(0, 100), xlabel="Rows answered (%)", ylabel="Right among those (%)")
    axes.set_ylim(top=min(100, scores.max() + 1))
    return address(figure)
