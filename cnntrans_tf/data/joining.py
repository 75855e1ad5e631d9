"""Several sets of rows as one."""

import dataclasses

import numpy as np

from cnntrans_tf.data.examples import Examples
from cnntrans_tf.data.label_cells import merge_spellings
from cnntrans_tf.data.labels import as_tuples
from cnntrans_tf.errors import InputError


def join_examples(*parts: Examples) -> Examples:
    """End to end. A part without groups has its rows in none, and one without weights has 1."""
    groups = [np.full(len(p), "", object) if p.groups is None else p.groups for p in parts]
    weights = [np.ones(len(p)) if p.weights is None else p.weights for p in parts]
    return dataclasses.replace(
        parts[0],
        texts=[text for part in parts for text in part.texts],
        pairs=parts[0].pairs and [text for part in parts for text in part.pairs or []],
        labels=np.concatenate([part.required_labels.astype(object) for part in parts]),
        groups=np.concatenate(groups),
        weights=np.concatenate(weights) if any(p.weights is not None for p in parts) else None,
        lines=None,
        other_cells=None,
        paths=tuple(path for part in parts for path in part.paths),
    )


def merge_sources(*parts: Examples) -> Examples:
    """Files that were read apart, and so may differ in their labels' spelling or number."""
    source = " and ".join(part.source for part in parts)
    if len({part.pairs is None for part in parts}) > 1:
        raise InputError(f"Only some of {source} have pairs of texts. See --text and --text-pair.")
    joined = join_examples(*parts)
    rows = [row if isinstance(row, tuple) else (row,) for row in joined.required_labels]
    spellings = [str(name) for row in rows for name in row]
    names = iter(merge_spellings(spellings, source, joined.columns.exact_labels))
    labels = as_tuples([[next(names) for _ in row] for row in rows])
    others = [np.array([{}] * len(p)) if p.other_cells is None else p.other_cells for p in parts]
    multi_label = any(part.multi_label for part in parts)
    return dataclasses.replace(
        joined,
        labels=labels if multi_label else np.array([row[0] for row in labels], object),
        columns=dataclasses.replace(joined.columns, multi_label=multi_label),
        source=source,
        groups=joined.groups if any(part.groups is not None for part in parts) else None,
        lines=np.concatenate([part.lines for part in parts]),
        other_cells=None if parts[0].other_cells is None else np.concatenate(others),
        facts={**joined.facts, "unlabelled": sum(part.facts["unlabelled"] for part in parts)},
    )
