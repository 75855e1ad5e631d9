"""The page for a comparison."""

from pathlib import Path
from typing import Any

import jinja2

from cnntrans_tf.atomic import atomic_file
from cnntrans_tf.reports import plots


def write_comparison_page(result: dict[str, Any], path: Path) -> None:
    """Draws `Comparison.to_dict()` as one file that needs no script and no network."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("cnntrans_tf.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.globals.update(
        accuracy_plot=plots.accuracy_plot, difference_plot=plots.difference_plot
    )
    page = environment.get_template("comparison.html").render(result=result)
    with atomic_file(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")
