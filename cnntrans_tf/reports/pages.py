"""Pages as single files that need no script and no network."""

from collections.abc import Sequence
from types import ModuleType
from typing import Any

import jinja2

from cnntrans_tf.explanation import Explanation
from cnntrans_tf.reports import comparison_plots, search_plots
from cnntrans_tf.runtime.budget import format_duration
from cnntrans_tf.storage.outputs import OutputFile


def write_comparison_page(result: dict[str, Any], file: OutputFile) -> None:
    """Draws `Comparison.to_dict()`."""
    write_page("comparison.html", file, result, comparison_plots)


def write_search_page(result: dict[str, Any], file: OutputFile) -> None:
    """Draws a search's summary, also before it has a winner."""
    write_page("search.html", file, result, search_plots)


def write_explanations_page(explanations: Sequence[Explanation], file: OutputFile) -> None:
    write_page("explanations.html", file, {"explanations": explanations})


def write_page(
    template: str, file: OutputFile, result: dict[str, Any], plots: ModuleType | None = None
) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("cnntrans_tf.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters |= {"percent": "{:.1%}".format, "thousands": "{:,}".format}
    page = environment.get_template(template).render(
        result=result, plots=plots, duration=format_duration
    )
    with file.writing() as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")
