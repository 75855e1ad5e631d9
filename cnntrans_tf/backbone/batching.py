"""Grouping rows of like length into batches."""

import dataclasses
import itertools

import numpy as np

TOKEN_BUDGET = 2048
# Rows are tokenised, and sorted by length, so many at a time. That bounds memory.
CHUNK_ROWS = 4096
# The tokeniser takes some 50 bytes for each character. It gets no more at once, even of one text.
CHUNK_CHARACTERS = 1_000_000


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


def character_batches(sizes: np.ndarray) -> list[slice]:
    """Runs of rows, each with fewer than `CHUNK_CHARACTERS` before its last."""
    groups = (np.cumsum(sizes) - sizes) // CHUNK_CHARACTERS
    cuts = [0, *(np.flatnonzero(np.diff(groups)) + 1), len(sizes)]
    return [slice(*run) for run in itertools.pairwise(cuts)]
