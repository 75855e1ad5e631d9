"""`cnntrans inspect`."""

import shlex
from argparse import ArgumentParser, Namespace

from cnntrans_tf.cli import options, printing
from cnntrans_tf.data import summarize
from cnntrans_tf.data.columns import parts
from cnntrans_tf.tasks import MULTI_LABEL

SUMMARY = "show how the data will be read"


def add_arguments(parser: ArgumentParser) -> None:
    options.add_data(parser, nargs="+", help=f"{options.DATA}. Several are joined")


def run(arguments: Namespace) -> printing.Output:
    result = summarize(options.read_files(arguments, whole_rows=True))
    texts = result.text_columns
    labels = parts(result.label_column)
    label = ", ".join(labels)
    others = [name for name in result.columns if name not in (*texts, *labels, *result.extra)]
    scores = ", ".join(f"{name} {value:g}" for name, value in (result.scores or {}).items())
    likely = ",".join(result.likely_extra)
    facts = [
        ("Format", result.format),
        *(("Guess", guess) for guess in result.guesses),
        ("Rows", f"{result.rows:,} usable, {result.skipped:,} skipped"),
        ("Text", (" and " if result.paired else " joined to ").join(texts)),
        ("Label", f"{label}, with several in a row" if result.task == MULTI_LABEL.name else label),
        ("Scores", scores and f"{scores}, for a regressor"),
        ("Extra", ", ".join(result.extra)),
        ("Others", ", ".join(others[:20])),
        (
            "Unused",
            likely and f"if they are known at prediction, try --extra {shlex.quote(likely)}",
        ),
        ("Words", ", ".join(f"{name} {count:,}" for name, count in result.words.items())),
        ("Repeats", f"{result.repeats:,} rows; {result.conflicts:,} texts have two labels"),
        ("Copies", _near_copies(result.near_copies, result.near_copy_lines)),
    ]
    lines = "".join(f"{name:<8} {printing.printable(value)}\n" for name, value in facts if value)
    rows = [(name, f"{n:,}", f"{n / result.rows:.1%}") for name, n in result.classes.items()]
    table = f"\n{printing.class_table(('class', 'rows', 'share'), rows)}" if rows else ""
    return vars(result), lines + table


def _near_copies(count: int, groups: list[list[int]]) -> str:
    if not count:
        return ""
    examples = "; ".join(", ".join(map(str, lines)) for lines in groups[:3])
    return f"{count:,} more rows are near copies, as on lines {examples}"
