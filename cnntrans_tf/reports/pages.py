"""Pages as single files that need no script and no network."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import jinja2

import cnntrans_tf as ct
from cnntrans_tf.explanation.explanation import Explanation
from cnntrans_tf.runtime.budget import format_duration
from cnntrans_tf.storage.outputs import OutputFile

if TYPE_CHECKING:
    from cnntrans_tf.comparison.result import Comparison
    from cnntrans_tf.search.summary import Summary


def write_comparison_page(result: "Comparison", file: OutputFile) -> None:
    write_page("comparison.html", file, result)


def write_search_page(result: "Summary", file: OutputFile) -> None:
    """Also before the search has a winner."""
    write_page("search.html", file, result)


def write_explanations_page(explanations: Sequence[Explanation], file: OutputFile) -> None:
    write_page("explanations.html", file, {"explanations": explanations})


def write_page(template: str, file: OutputFile, result: object) -> None:
    page = render(template, result, plots=ct.reports.plots)
    with file.writing() as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")


def render(template: str, result: object, **helpers: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("cnntrans_tf.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters |= {"percent": "{:.1%}".format, "thousands": "{:,}".format}
    page = environment.get_template(template)
    return page.render(result=result, duration=format_duration, **helpers)
