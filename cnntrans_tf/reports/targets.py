"""Where a model's report goes."""

from pathlib import Path

from cnntrans_tf.data.writing import check_table_target
from cnntrans_tf.errors import InputError
from cnntrans_tf.storage.paths import PathLike, check_writable, local_path


def suspects_path(report: Path) -> Path:
    return report.with_name(f"{report.stem}-suspects.csv")


def check_report_target(report: PathLike | None, has_rows: bool = True) -> None:
    if report is None:
        return
    if not has_rows:
        raise InputError("A report needs labelled rows. Give some with --test, or leave it out.")
    path = local_path(report)
    # The ending keeps a slip of the hand from replacing the data.
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise InputError(f"Cannot write the report {path}: give a file whose name ends in .html.")
    check_writable(path)
    check_table_target(suspects_path(path))
