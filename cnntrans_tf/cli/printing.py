"""Results as text for a terminal."""

import time
from collections.abc import Sequence
from typing import Any

from cnntrans_tf.budget import format_duration
from cnntrans_tf.progress import format_size

Result = dict[str, Any]
_MOST_CLASSES = 30


def summary(result: Result) -> str:
    words, texts = result["words"], result["text_columns"]
    others = [name for name in result["columns"] if name not in (*texts, result["label_column"])]
    facts = [
        ("Format", result["format"]),
        *(("Guess", guess) for guess in result["guesses"]),
        ("Rows", f"{result['rows']:,} usable, {result['skipped']:,} skipped"),
        ("Text", (" and " if result["paired"] else " joined to ").join(texts)),
        ("Label", result["label_column"] + ", with several in a row" * result["multi_label"]),
        *[("Others", ", ".join(others[:20]))] * bool(others),
        ("Words", ", ".join(f"{name} {count:,}" for name, count in words.items())),
        ("Repeats", f"{result['repeats']:,} rows; {result['conflicts']:,} texts have two labels"),
    ]
    rows = [
        (name, f"{count:,}", f"{count / result['rows']:.1%}")
        for name, count in result["classes"].items()
    ]
    lines = [f"{name:<8} {_printable(value)}\n" for name, value in facts]
    return "".join(lines) + "\n" + _classes(("class", "rows", "share"), rows)


def extraction(result: Result) -> str:
    work = f" ({result['tokens']:,} tokens in {result['seconds']:.1f} s)" * bool(result["computed"])
    return (
        f"{result['rows']:,} rows: {result['computed']:,} computed{work}, "
        f"{result['cached']:,} cached, {result['truncated']:,} truncated\n"
        f"Records are in {result['path']}\n"
    )


def training(result: Result) -> str:
    run = result["training"]
    members = f" ({' + '.join(run['members'])})" if "members" in run else ""
    steps = f"{run['steps']:,} steps in " * bool(run["steps"])
    lines = [
        f"Features: {result['computed']:,} rows computed, {result['cached']:,} cached, "
        f"{result['truncated']:,} truncated",
        f"Trained {result['head']}{members} on {run['rows']:,} rows: "
        f"{steps}{run['seconds']:.0f} s, with {result['backbone']}",
    ]
    report = f"Report: {result['report']}\n" * bool(result["report"])
    return "\n".join([*lines, *_held_out(result), f"Saved to {result['path']}\n{report}"])


def search(result: Result) -> str:
    rows = [
        (
            str(row.get("trial", "baseline")),
            row["head"],
            str(row["options"]["fine_tune"]),
            f"{row['accuracy']:.1%}",
            f"{row['brier']:.3f}",
            f"{row['seconds']:.0f}",
        )
        for row in [result["baseline"], *result["leaderboard"][:5]]
        if not row.get("failure")
    ]
    best = result["best"]
    lines = [
        f"{result['trials']:,} trial(s), {result['failed']:,} failed, in "
        f"{format_duration(result['seconds'])}\n",
        _table(("trial", "head", "tuned layers", "accuracy", "Brier", "seconds"), rows),
    ]
    if check := result["confirmation"]:
        lines.append(
            f"On {check['rows']:,} confirmation rows, the best trial's {check['metric']} was "
            f"{check['finalist']:.1%} and the baseline's {check['baseline']:.1%}."
        )
    if best.get("latency"):
        lines.append(f"The saved model answers one text in {1000 * best['latency']:.1f} ms.")
    kept = "the baseline" if best["is_baseline"] else f"trial {best['trial']}"
    saved = f"Saved {kept}, {best['head']}, to {result['path']}\nReport: {result['report']}\n"
    return "\n".join([*lines, *_held_out(result), saved])


def _held_out(result: Result) -> list[str]:
    note = "\n  These rows picked the model's settings, so this score is optimistic."
    return [
        f"{score['method'].capitalize()}: {_headline(score)}{note * score['used_for_selection']}"
        for name in ("validation", "test")
        if (score := result[name])
    ]


def scores(result: Result) -> str:
    rows = [
        (
            name,
            *(f"{score[key]:.1%}" for key in ("precision", "recall", "f1")),
            f"{score['rows']:,}",
        )
        for name, score in result["per_class"].items()
    ]
    seen = result["rows_also_in_training"]
    notes = f"The model was trained on {seen:,} of them.\n" * bool(seen)
    notes += f"Unseen rows: {_headline(result['unseen'])}\n" if result["unseen"] else ""
    return f"{_headline(result)}\n{notes}\n" + _classes(
        ("class", "precision", "recall", "F1", "rows"), rows
    )


def cache(result: Result) -> str:
    rows = [
        (
            entry["backbone"],
            entry["fingerprint"],
            entry["content"],
            f"{max(entry['rows'].values(), default=0):,}",
            format_size(entry["bytes"]),
            time.strftime("%Y-%m-%d %H:%M", time.localtime(entry["last_used"])),
        )
        for entry in result["entries"]
    ]
    header = ("backbone", "fingerprint", "content", "rows", "size", "last used")
    total = f"{'Freed ' * result['freed']}{format_size(result['bytes'])} in {result['path']}\n"
    return _table(header, rows) + total if rows else f"No such entries in {result['path']}\n"


def comparison(result: Result) -> str:
    parts = [
        f"{name}\n{_heads(part)}{part['verdict']}\n" for name, part in result["datasets"].items()
    ]
    parts.append("Pooled\n" * bool(parts) + _heads(result))
    if result["pairs"] and result["protocol"]["enough_seeds"]:
        matrix = [
            (a, *("-" if value is None else f"{value:.2f}" for value in row.values()))
            for a, row in result["aso"].items()
        ]
        note = f"Below {result['protocol']['aso_threshold']}, the row is ahead across seeds.\n"
        parts.append(_table(("ASO eps_min", *result["aso"]), matrix) + note)
    return "\n".join([*parts, f"{result['verdict']}\nReport: {result['report']}\n"])


def _heads(result: Result) -> str:
    def spread(score: Result) -> str:
        deviation = "" if score["std"] is None else f" \N{PLUS-MINUS SIGN} {100 * score['std']:.2f}"
        return f"{100 * score['mean']:.2f}{deviation}"

    rows = [
        (
            name,
            spread(head["accuracy"]),
            spread(head["macro_f1"]),
            f"{head['parameters']:,}",
            f"{head['seconds']:.1f}",
        )
        for name, head in result["heads"].items()
    ]
    return _table(("head", "accuracy %", "macro-F1 %", "parameters", "seconds/fit"), rows)


def _headline(score: Result) -> str:
    low, high = score["accuracy_interval"]
    micro = f"micro-F1 {score['micro_f1']:.1%}, " * (score["micro_f1"] != score["accuracy"])
    line = (
        f"accuracy {score['accuracy']:.1%} (95% interval {low:.1%} to {high:.1%}), "
        f"macro-F1 {score['macro_f1']:.1%}, {micro}on {score['rows']:,} rows"
    )
    if "top_k" in score:
        line += f"\n  Top-{score['top_k']} accuracy is {score['top_k_accuracy']:.1%}."
    if answered := score.get("answered"):
        right = (
            f", and is right in {answered['accuracy']:.1%} of those" if answered["share"] else ""
        )
        line += f"\n  It answers {answered['share']:.1%} of the rows{right}."
    return line


def _classes(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    hidden = len(rows) - _MOST_CLASSES
    more = f"and {hidden:,} more classes, which --json lists\n" if hidden > 0 else ""
    return _table(header, rows[:_MOST_CLASSES]) + more


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    cells = [[_printable(cell) for cell in row] for row in [header, *rows]]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return "".join(
        "  ".join([name.ljust(first), *map(str.rjust, rest, widths)]) + "\n"
        for name, *rest in cells
    )


def _printable(text: str) -> str:
    """A label is the user's text, and must not reach the terminal as a control sequence."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
