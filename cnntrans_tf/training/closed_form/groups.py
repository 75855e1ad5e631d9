"""Groups: the rows that are left out together, because they repeat a text or share a group."""

import numpy as np


def shared_groups(groups: np.ndarray) -> list[np.ndarray]:
    """The row numbers of each group that has more than one."""
    order = np.argsort(groups, kind="stable")
    _, starts, counts = np.unique(groups[order], return_index=True, return_counts=True)
    shared = counts > 1
    return [
        order[start : start + n] for start, n in zip(starts[shared], counts[shared], strict=True)
    ]


def whole_groups(groups: np.ndarray, size: int, seed: int = 0) -> list[np.ndarray]:
    """All row numbers in random order, cut after about `size` rows but never within a group."""
    numbers = np.unique(groups, return_inverse=True)[1]
    ranks = np.random.default_rng(seed).permutation(numbers.max() + 1)[numbers]
    order = np.argsort(ranks, kind="stable")
    starts = np.flatnonzero(np.diff(ranks[order], prepend=-1))
    cuts = starts[np.flatnonzero(np.diff(starts // size)) + 1]
    return np.split(order, cuts)
