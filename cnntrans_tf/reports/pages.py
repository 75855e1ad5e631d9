"""Pages as single files that need no script and no network. Matplotlib loads when one is drawn."""

from pathlib import Path
from typing import Any

import jinja2

from cnntrans_tf.atomic import atomic_file
from cnntrans_tf.budget import format_duration


def write_comparison_page(result: dict[str, Any], path: Path) -> None:
    """Draws `Comparison.to_dict()`."""
    from cnntrans_tf.reports import comparison_plots

    _write("comparison.html", path, result=result, plots=comparison_plots)


def write_search_page(result: dict[str, Any], path: Path) -> None:
    """Draws a search's summary, also before it has a winner."""
    from cnntrans_tf.reports import search_plots

    _write("search.html", path, result=result, plots=search_plots, duration=format_duration)


def write_model_page(result: dict[str, Any], path: Path) -> None:
    from cnntrans_tf.reports import model_plots

    _write("model.html", path, result=result, plots=model_plots)


def _write(template: str, path: Path, **values: Any) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("cnntrans_tf.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["percent"] = "{:.1%}".format
    environment.filters["thousands"] = "{:,}".format
    page = environment.get_template(template).render(**values)
    with atomic_file(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")
