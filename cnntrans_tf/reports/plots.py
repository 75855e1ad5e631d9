"""The pages' plots, each as a `data:` address."""

import base64
import io
import textwrap
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

if TYPE_CHECKING:
    from cnntrans_tf.comparison.result import Comparison
    from cnntrans_tf.reports.model_report import ModelReport, RegressionReport
    from cnntrans_tf.search.summary import Entry, Summary


STRONG = "#1d5fa8"
WEAK = "#8a929c"
ALARM = "#c8401e"


def new_figure(height: float, width: float = 8, grid: str = "both") -> tuple[Figure, Axes]:
    figure = Figure(figsize=(width, height), layout="constrained")
    axes = figure.subplots()
    if grid:
        axes.grid(axis=grid, color="#e4e7eb")  # type: ignore[arg-type]
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def address(figure: Figure) -> str:
    """The figure as a `data:` address."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()


def accuracy_plot(result: "Comparison") -> str:
    """A dot for each seed, and a bar for the mean. Pooled data sets are averaged by seed."""
    figure, axes = _rows(list(result.heads), f"{_first_metric(result).capitalize()} (%)")
    for place, head in enumerate(result.heads):
        scores = 100 * np.reshape(result.scores[head], (-1, result.protocol["seeds"])).mean(0)
        offsets = np.linspace(-0.12, 0.12, len(scores) + 2)[1:-1]
        axes.plot(scores, place + offsets, "o", color=STRONG, alpha=0.55, markersize=5)
        axes.vlines(scores.mean(), place - 0.3, place + 0.3, color="black")
    return address(figure)


def difference_plot(result: "Comparison") -> str:
    pairs = result.pairs
    names = [f"{pair['a']} \N{MINUS SIGN} {pair['b']}" for pair in pairs]
    figure, axes = _rows(names, f"Difference in {_first_metric(result)} (points)")
    axes.axvline(0, color="black", linewidth=0.8)
    for place, pair in enumerate(pairs):
        color = STRONG if pair["winner"] else WEAK
        axes.hlines(place, *(100 * np.array(pair["interval"])), color=color, linewidth=2)
        face = color if pair["winner"] else "white"
        axes.plot(100 * pair["difference"], place, "o", color=color, markerfacecolor=face)
    return address(figure)


def _first_metric(result: "Comparison") -> str:
    return next(iter(result.protocol["metrics"].values()))


def _rows(names: list[str], label: str) -> tuple[Figure, Axes]:
    figure, axes = new_figure(0.8 + 0.32 * len(names), grid="x")
    axes.set_yticks(range(len(names)), names, parse_math=False)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.set_xlabel(label)
    return figure, axes


def change_plot(changes: dict[str, tuple[float, float, bool]], label: str, *sides: str) -> str:
    """For each name, a share before and after, and whether the change is clear."""
    names = [name if len(name) <= 40 else f"{name[:39]}…" for name in changes]
    figure, axes = _rows(names, label)
    before, after, are_clear = np.array(list(changes.values())).T
    places = np.arange(len(names))
    colors = [ALARM if is_clear else STRONG for is_clear in are_clear]
    axes.hlines(places, 100 * before, 100 * after, colors, linewidth=2)
    axes.plot(100 * before, places, "o", color=WEAK, markerfacecolor="white", label=sides[0])
    axes.scatter(100 * after, places, color=colors, zorder=3)
    axes.plot([], [], "o", color=STRONG, label=sides[1])
    if are_clear.any():
        axes.plot([], [], "o", color=ALARM, label="a clear change")
    figure.set_figheight(figure.get_figheight() + 0.4)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return address(figure)


def calibration_plot(result: "ModelReport") -> str:
    figure, axes = new_figure(3.6, 4)
    expected, actual, counts = np.array(result.reliability).T
    axes.plot([0, 100], [0, 100], color=WEAK, linestyle=":")
    sizes = 8 + 220 * np.sqrt(counts / counts.sum())
    axes.scatter(100 * expected, 100 * actual, sizes, STRONG, alpha=0.75, lw=0, clip_on=False)
    axes.set(xlim=(0, 100), ylim=(0, 100), xlabel="Confidence (%)", ylabel="Right (%)")
    return address(figure)


def truth_plot(truth: np.ndarray, predicted: np.ndarray, radius: float | None) -> str:
    """A sample of the rows, with the band in which the truth should lie nine times in ten."""
    figure, axes = new_figure(4.6, 5.2)
    rows = np.random.default_rng(0).permutation(len(truth))[:1500]
    ends = np.array([min(truth.min(), predicted.min()), max(truth.max(), predicted.max())])
    if radius:
        axes.fill_between(ends, ends - radius, ends + radius, color=STRONG, alpha=0.1, lw=0)
    axes.plot(ends, ends, color=WEAK, linestyle=":")
    axes.scatter(truth[rows], predicted[rows], 12, STRONG, alpha=0.45, lw=0, clip_on=False)
    axes.set(xlim=ends, ylim=ends, xlabel="Label", ylabel="Prediction")
    return address(figure)


def layer_plot(result: "ModelReport | RegressionReport") -> str:
    figure, axes = new_figure(3.6, 4)
    layers = range(1, len(result.layers) + 1)
    axes.plot(layers, 100 * np.array(result.layers), "o-", color=STRONG)
    axes.set_xticks(layers[:: -(-len(layers) // 12)])
    axes.set(xlabel="Layer", ylabel=f"{result.task.metric.title().replace('R2', 'R²')} (%)")
    return address(figure)


def coverage_plot(result: "ModelReport") -> str:
    figure, axes = new_figure(3.6, 4)
    shares, scores = 100 * np.array([[s["share"], s["accuracy"]] for s in result.coverage]).T
    axes.plot(shares, scores, "o-", color=STRONG, clip_on=False)
    axes.set(xlim=(0, 100), xlabel="Rows answered (%)", ylabel="Right among those (%)")
    axes.set_ylim(top=min(100, scores.max() + 1))
    return address(figure)


_MARKERS = "osD^vP"


def score_over_time(result: "Summary") -> str:
    figure, axes, rows = _trials(result, "ended", 1 / 60)
    if rows:
        minutes, scores = np.array(sorted((row.ended, row.brier) for row in rows)).T
        best = np.minimum.accumulate(scores)
        ends = np.append(minutes, result.seconds) / 60
        axes.step(ends, [*best, best[-1]], where="post", color="black", label="best trial so far")
    axes.set_xlim(left=0)
    return _finish(figure, axes, "Minutes into the search", result)


def score_against_cost(result: "Summary") -> str:
    figure, axes, _ = _trials(result, "seconds", 1)
    axes.plot(
        result.baseline.seconds, result.baseline.brier or 0, "*", color="black", markersize=13
    )
    axes.set_xscale("log")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5, 7)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    return _finish(figure, axes, "Seconds of training", result)


def accuracy_against_latency(result: "Summary") -> str:
    figure, axes = new_figure(3.4)
    timed = [
        (row.latency, row.accuracy) for row in result.leaderboard if row.latency and row.accuracy
    ]
    if timed:
        axes.scatter(*(np.array(timed) * [1000, 100]).T, color=WEAK, linewidths=0, label="trials")
    steps = [(gain.choice, gain.latency, gain.accuracy) for gain in result.gains if gain.latency]
    steps = steps or [("the baseline", result.baseline.latency or 0, result.baseline.accuracy)]
    for marker, (choice, latency, accuracy) in zip(_MARKERS, steps, strict=False):
        label = textwrap.fill(choice, 32)
        axes.plot(1000 * latency, 100 * (accuracy or 0), marker, markersize=9, label=label)
    axes.margins(0.1)
    axes.set_xlim(left=0)
    axes.set(xlabel="Milliseconds for one text", ylabel=f"Validation {result.titles[0]}, %")
    figure.legend(loc="outside right upper", frameon=False)
    return address(figure)


def _trials(result: "Summary", field: str, unit: float) -> "tuple[Figure, Axes, list[Entry]]":
    figure, axes = new_figure(3.4)
    rows = [row for row in result.leaderboard if row.failure is None]
    for number, kind in enumerate(sorted(set(map(_kind, rows)))):
        own = [row for row in rows if _kind(row) == kind]
        axes.scatter(
            [unit * getattr(row, field) for row in own],
            [row.brier or 0 for row in own],
            [14 + 4 * (row.epochs or 0) for row in own],
            marker=_MARKERS[number % len(_MARKERS)],
            alpha=0.75,
            linewidths=0,
            label=kind,
        )
    axes.axhline(result.baseline.brier or 0, color="black", linestyle=":", label="baseline")
    return figure, axes, rows


def _kind(row: "Entry") -> str:
    return row.head + (", tuned" if row.options["fine_tune"] else "")


def _finish(figure: Figure, axes: Axes, label: str, result: "Summary") -> str:
    axes.set(xlabel=label, ylabel=f"{result.titles[1].capitalize()} (lower is better)")
    figure.legend(loc="outside right upper", frameon=False)
    return address(figure)
