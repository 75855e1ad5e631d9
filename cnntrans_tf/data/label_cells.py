"""A table's label cells, which hold one label each or lists of them."""

import collections
import re
from typing import Any

import numpy as np

from cnntrans_tf.data.cells import Cells
from cnntrans_tf.data.labels import as_labels, as_tuples, folded
from cnntrans_tf.data.table import as_text
from cnntrans_tf.errors import InputError
from cnntrans_tf.runtime.progress import log

_SEPARATORS = ",|;"
# How pandas writes a list of strings into a cell.
_WRITTEN_LIST = re.compile(r"""\[\s*(?:(?:'[^']*'|"[^"]*")[\s,]*)*\]""")
_ITEM = re.compile(r"""'([^']*)'|"([^"]*)\"""")


def read_labels(cells: Cells) -> np.ndarray:
    table, values, multi_label = cells.table, cells.labels, cells.columns.multi_label
    if table.typed and not (multi_label and isinstance(values[0], str)):
        single = not multi_label and all(isinstance(v, list) and len(v) == 1 for v in values)
        labels = as_labels([value[0] for value in values] if single else values)
    else:
        labels = parse_labels(values, multi_label, table.source)
    if set(labels) <= {"-1", "-1.0", -1}:
        raise InputError(
            f"Every label in {table.source} is -1, the mark of an unlabelled split. "
            "It can be given to predict, but training and scoring need real labels."
        )
    return labels


def parse_labels(cells: list[Any], multi_label: bool | None, source: str) -> np.ndarray:
    """Strings, or tuples of them. Where `multi_label` is None, the cells decide."""
    texts = [as_text(cell) for cell in cells]
    lists = [_as_list(cell) for cell in cells] if multi_label is not False else []
    listed = any(row is not None for row in lists)
    separator = None if listed or multi_label is False else _separator(texts, bool(multi_label))
    if not (listed or separator):
        return np.array(_merge_spellings(texts, source), object)
    rows = [
        _split(text, separator) if row is None else row
        for text, row in zip(texts, lists, strict=True)
    ]
    names = iter(_merge_spellings([name for row in rows for name in row], source))
    rows = [[next(names) for _ in row] for row in rows]
    if multi_label is None and all(len(row) == 1 for row in rows):
        return np.array([row[0] for row in rows], object)
    if multi_label is None and separator:
        log.warning(
            f"{source}: reading several labels in a row, split at {separator!r}. "
            "Use --single-label to take each cell whole."
        )
    return as_tuples(rows)


def _merge_spellings(labels: list[str], source: str) -> list[str]:
    """Labels that differ only in case, outer spaces or Unicode form take the commonest one."""
    chosen: dict[str, str] = {}
    for label, _ in collections.Counter(label.strip() for label in labels).most_common():
        chosen.setdefault(folded(label), label)
    merged = {label: chosen[folded(label)] for label in dict.fromkeys(labels)}
    if changes := [f"{old!r} as {new!r}" for old, new in merged.items() if old != new]:
        shown = ", ".join(changes[:10])
        log.warning(f"{source}: merged {len(changes)} spelling(s) of labels, reading {shown}.")
    return [merged[label] for label in labels]


def _as_list(cell: object) -> list[str] | None:
    if isinstance(cell, list):
        return [name for item in cell if (name := as_text(item)).strip()]
    if isinstance(cell, str) and _WRITTEN_LIST.fullmatch(cell):
        return [single or double for single, double in _ITEM.findall(cell) if single or double]
    return None


def _split(text: str, separator: str | None) -> list[str]:
    parts = text.split(separator) if separator else [text]
    return [part.strip() for part in parts if part.strip()]


def _separator(texts: list[str], required: bool) -> str | None:
    """The mark that joins labels. Unless that is `required`, the parts must recur apart.

    So "Arts, Culture" stays one label, while "joy,love" beside "joy" and "love" is two.
    """
    distinct = {text.strip() for text in texts}
    mark = max(_SEPARATORS, key=lambda mark: sum(mark in text for text in distinct))
    if required:
        return mark
    rows = [_split(text, mark) for text in distinct]
    joined = {part for row in rows if len(row) > 1 for part in row}
    # Half marks with a decimal comma, such as "1,5" beside "1" and "5", are not lists.
    halves = all(row[1:] in ([], ["0"], ["5"]) for row in rows)
    if not joined or (halves and all(part.isdecimal() for part in joined)):
        return None
    alone = {row[0] for row in rows if len(row) == 1}
    later = {part for row in rows for part in row[1:]}
    # In a hierarchy such as "sport|tennis", a later part never stands alone.
    shared = sum(part in alone for part in later) >= len(later) / 2
    return mark if shared and len(joined & alone) >= len(joined) / 2 else None
