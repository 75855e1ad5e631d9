"""The pieces of text that commands share."""

from collections.abc import Sequence
from typing import Any

from cnntrans_tf.metrics.numbers import NUMBER_TITLES
from cnntrans_tf.metrics.scores import Scores
from cnntrans_tf.runtime.settings import Runtime

# A command's JSON, what it prints without --json, and its status if that may not be 0.
Output = tuple[object, str] | tuple[object, str, int]
_MAX_CLASSES = 30


def hardware(runtime: Runtime) -> dict[str, str]:
    return {"device": runtime.placement.name, "engine": runtime.engine_and_precision[0]}


def held_out(*scores: Scores | None) -> list[str]:
    lines = []
    for score in filter(None, scores):
        lines.append(f"{score['method'].capitalize()}: {unseen_first(score)}")
        if score["used_for_selection"]:
            lines.append("  These rows picked the model's settings, so this score is optimistic.")
    return lines


def unseen_first(score: Scores) -> str:
    """The score on rows that are new to the model, and then that on all rows."""
    seen = score["rows_also_in_training"]
    if unseen := score.get("unseen"):
        whole = (
            f"accuracy is {score['accuracy']:.1%}"
            if "accuracy" in score
            else f"Pearson is {score['pearson']:.3f}"
        )
        return (
            f"{_headline(unseen)}\n  That leaves out {seen:,} row(s) that training has "
            f"seen, or nearly. With them, {whole}."
        )
    caveat = "\n  Training has seen all these rows, so this says nothing of new ones."
    return _headline(score) + (caveat if seen else "")


def _headline(score: Scores) -> str:
    line = _of_classes(score) if "accuracy" in score else _of_numbers(score)
    if "within_one" in score:
        line += (
            f"\n  The mean error is {score['mae']:.3f}, {score['within_one']:.1%} are within one "
            f"step, and the quadratic kappa is {score['quadratic_kappa']:.3f}."
        )
    return line + _withheld(score)


def _of_numbers(score: Scores) -> str:
    figures: dict[str, Any] = dict(score)
    parts = [
        "{} {:.4g} ({:.4g} to {:.4g})".format(title, figures[key], *figures[f"{key}_interval"])
        for key, title in NUMBER_TITLES.items()
    ]
    correlations = ", ".join(parts[:2])
    errors = ", ".join(parts[2:])
    line = f"{correlations},\n  {errors}, with 95% intervals, on {score['rows']:,} rows"
    if score["interval_coverage"] is not None:
        line += f"\n  {score['interval_coverage']:.1%} of them are within their 90% interval."
    return line


def _of_classes(score: Scores) -> str:
    low, high = score["accuracy_interval"]
    macro = _f1(score["macro_f1"], score.get("macro_f1_interval"))
    micro = ""
    if score["micro_f1"] != score["accuracy"]:
        micro = f"micro-F1 {_f1(score['micro_f1'], score.get('micro_f1_interval'))}, "
    line = (
        f"accuracy {score['accuracy']:.1%} (95% interval {low:.1%} to {high:.1%}), "
        f"macro-F1 {macro}, {micro}on {score['rows']:,} rows"
    )
    if "top_k" in score:
        line += f"\n  Top-{score['top_k']} accuracy is {score['top_k_accuracy']:.1%}."
    return line


def _withheld(score: Scores) -> str:
    line = ""
    if answered := score.get("answered"):
        floor = answered["min_confidence"]
        line += f"\n  From a confidence of {floor:g}, it" if floor else "\n  It"
        line += f" answers {answered['share']:.1%} of the rows"
        line += (
            "."
            if answered["accuracy"] is None
            else f", and is right in {answered['accuracy']:.1%} of those."
        )
    if reasons := score.get("unanswered"):
        line += f"\n  No answer: {', '.join(f'{n:,} for {why}' for why, n in reasons.items())}."
    if (off := score.get("off_topic")) and off["rows"]:
        line += f"\n  It catches {off['caught']:.1%} of the {off['rows']:,} off-topic rows"
        line += (
            "." if off["given_up"] is None else f", and gives up {off['given_up']:.1%} of the rest."
        )
    return line


def _f1(value: float, interval: list[float] | None) -> str:
    """A resumed search's baseline may have no interval."""
    ends = " ({:.1%} to {:.1%})".format(*interval) if interval else ""
    return f"{value:.1%}{ends}"


def class_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    hidden = len(rows) - _MAX_CLASSES
    more = f"and {hidden:,} more classes, which --json lists\n" if hidden > 0 else ""
    return table(header, rows[:_MAX_CLASSES]) + more


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    cells = [[printable(cell) for cell in row] for row in [header, *rows]]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return "".join(
        "  ".join([name.ljust(first), *map(str.rjust, rest, widths)]) + "\n"
        for name, *rest in cells
    )


def printable(text: str) -> str:
    """A label is the user's text, and must not reach the terminal as a control sequence."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
