"""Pages as single files that need no script and no network, and where they go."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import jinja2

import cnntrans_tf as ct
from cnntrans_tf.data.table import as_text
from cnntrans_tf.errors import InputError, option
from cnntrans_tf.explanation.explanation import Explanation
from cnntrans_tf.reports.tables import table_file
from cnntrans_tf.runtime.budget import format_duration
from cnntrans_tf.storage.outputs import OutputFile
from cnntrans_tf.storage.paths import PathLike, local_path

if TYPE_CHECKING:
    from cnntrans_tf.comparison.result import Comparison
    from cnntrans_tf.search.summary import Summary


class ReportFiles(NamedTuple):
    """A model's page, and beside it the rows whose label the model disputes."""

    page: OutputFile
    suspects: OutputFile


class ResultFiles(NamedTuple):
    """The rows that a check has found, and its page. Either may not be wanted."""

    rows: OutputFile | None = None
    page: OutputFile | None = None


def result_files(
    out: PathLike | None, report: PathLike | None, inputs: Sequence[PathLike], overwrite: bool
) -> ResultFiles:
    rows = table_file(out, inputs, overwrite) if out else None
    return ResultFiles(rows, page_file(report, inputs, overwrite) if report else None)


def page_file(name: PathLike, inputs: Sequence[PathLike], overwrite: bool) -> OutputFile:
    path = local_path(name)
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"Cannot write the report {path}: give a file whose name ends in .html.")
    return OutputFile(path, inputs, overwrite)


def report_files(
    name: PathLike | None, inputs: Sequence[PathLike], overwrite: bool, has_rows: bool = True
) -> ReportFiles | None:
    if name is None:
        return None
    if not has_rows:
        raise InputError(
            f"A report needs labelled rows. Give some with {option('test')}, or leave it out."
        )
    page = page_file(name, inputs, overwrite)
    suspects = page.path.with_name(f"{page.path.stem}-suspects.csv")
    return ReportFiles(page, OutputFile(suspects, inputs, overwrite))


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
    environment.filters |= {"percent": "{:.1%}".format, "thousands": "{:,}".format, "cell": as_text}
    page = environment.get_template(template)
    return page.render(result=result, duration=format_duration, **helpers)
