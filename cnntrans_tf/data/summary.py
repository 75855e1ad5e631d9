"""What was understood of a data set."""

import collections
import dataclasses
import heapq

import numpy as np

from cnntrans_tf.data.column_guesses import repeats
from cnntrans_tf.data.columns import Names, parts
from cnntrans_tf.data.examples import Examples, Reading
from cnntrans_tf.data.extra_columns import ExtraColumn, is_id
from cnntrans_tf.data.table import as_text
from cnntrans_tf.tasks import MULTI_LABEL

_SHOWN_GROUPS = _SHOWN_LINES = 10


@dataclasses.dataclass(frozen=True, kw_only=True)
class Summary(Reading):
    """What `inspect` prints."""

    rows: int
    classes: dict[str, int]
    skipped: int
    skipped_lines: list[int]
    text_columns: list[str]
    paired: bool
    label_column: Names | None
    task: str
    multi_label: bool
    groups: int | None
    words: dict[str, int]
    repeats: int
    near_copies: int
    near_copy_lines: list[list[int]]
    conflicts: int
    scores: dict[str, float] | None
    extra: list[str]
    likely_extra: list[str]


def summarize(examples: Examples) -> Summary:
    keys = examples.keys.tolist()
    words = np.sum([[len(text.split()) for text in texts] for texts in examples.text_columns], 0)
    claims = set(zip(keys, examples.required_labels.tolist(), strict=True))
    labels_per_text = collections.Counter(key for key, _ in claims)
    groups = len(set(examples.joined_by_group(examples.keys)))
    labels = examples.every_label()
    scores = None
    if not examples.task.has_classes:
        figures = np.quantile(np.array(labels, float), [0, 0.5, 1]).tolist()
        scores = dict(zip(("lowest", "median", "highest"), figures, strict=True))
    return Summary(
        scores=scores,
        extra=list(parts(examples.columns.extra)),
        likely_extra=_likely_extra(examples),
        **vars(examples.reading),
        rows=len(examples),
        classes={} if scores else dict(collections.Counter(map(str, labels)).most_common()),
        skipped=len(examples.skipped),
        skipped_lines=list(examples.skipped),
        text_columns=examples.columns.texts,
        paired=examples.pairs is not None,
        label_column=examples.columns.label,
        task=examples.task.name,
        multi_label=examples.task == MULTI_LABEL,
        groups=None if examples.groups is None else groups,
        words={
            "shortest": int(words.min()),
            "median": int(np.median(words)),
            "longest": int(words.max()),
        },
        repeats=len(keys) - len(labels_per_text),
        near_copies=len(labels_per_text) - len(np.unique(examples.copy_keys)),
        near_copy_lines=_near_copy_lines(examples),
        conflicts=sum(count > 1 for count in labels_per_text.values()),
    )


def _likely_extra(examples: Examples) -> list[str]:
    """The other columns that hold numbers or categories, if the whole rows were kept."""
    if examples.other_cells is None:
        return []
    rows = examples.other_cells[:: 1 + len(examples) // 2000]
    found = []
    for name in dict.fromkeys(name for row in rows for name in row):
        cells = [as_text(row.get(name)).strip() for row in rows]
        filled = list(filter(None, cells))
        is_usable = ExtraColumn.of(name, cells).edges is not None or (filled and repeats(filled))
        if (
            is_usable
            and len(set(cells)) > 1
            and not is_id(cells)
            and name not in examples.columns.names
        ):
            found.append(name)
    return found


def _near_copy_lines(examples: Examples) -> list[list[int]]:
    """The lines of the largest groups of near copies, with each text once."""
    groups = collections.defaultdict(list)
    for row in np.sort(np.unique(examples.keys, return_index=True)[1]):
        groups[examples.copy_keys[row]].append(examples.line(row))
    largest = heapq.nlargest(_SHOWN_GROUPS, groups.values(), key=len)
    return [lines[:_SHOWN_LINES] for lines in largest if len(lines) > 1]
