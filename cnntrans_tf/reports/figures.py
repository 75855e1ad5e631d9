"""The look that all plots share, and their way into a page."""

import base64
import io

from matplotlib.axes import Axes
from matplotlib.figure import Figure

STRONG, WEAK = "#1d5fa8", "#8a929c"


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
