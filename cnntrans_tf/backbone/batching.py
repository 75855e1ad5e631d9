"""Grouping rows of like length into batches."""

import dataclasses

import numpy as np

TOKEN_BUDGET = 2048
# Rows are tokenised, and sorted by length, so many at a time. That bounds memory.
CHUNK_ROWS = 4096


@dataclasses.dataclass(frozen=True)
class Batch:
    """Some rows' features, padded where they are tokens, and their lengths before truncation."""

    rows: np.ndarray
    features: dict[str, np.ndarray]
    full_lengths: np.ndarray


def length_batches(lengths: np.ndarray, budget: int = TOKEN_BUDGET) -> list[np.ndarray]:
    """Row numbers for each batch, longest rows first.

    A batch's rows times its longest length fits `budget`, unless it is a single row.
    """
    order = np.argsort(-lengths, kind="stable")
    batches = []
    start = 0
    while start < len(order):
        rows = max(1, budget // int(lengths[order[start]]))
        batches.append(order[start : start + rows])
        start += rows
    return batches
