"""Where a report goes."""

from collections.abc import Sequence
from typing import NamedTuple

from cnntrans_tf.errors import InputError, option
from cnntrans_tf.storage.outputs import OutputFile
from cnntrans_tf.storage.paths import PathLike, local_path


class ReportFiles(NamedTuple):
    """A model's page, and beside it the rows whose label the model disputes."""

    page: OutputFile
    suspects: OutputFile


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
