"""Shuffled, stratified and seeded splits, in which rows with one key stay on one side."""

import numpy as np

from cnntrans_tf.errors import InputError


def split_rows(
    keys: np.ndarray, labels: np.ndarray, fraction: float, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Row numbers to train on, and about `fraction` of each class to hold out.

    A class with two distinct texts or more is on both sides. One with a single text only trains.
    """
    if not 0 < fraction < 1:
        raise InputError(f"The share to hold out must be between 0 and 1, not {fraction!r}.")
    group_of_row, classes = _shuffled_groups(keys, labels, seed)
    held = np.zeros(group_of_row.max() + 1, dtype=bool)
    owed = 0.0
    for groups in classes:
        # Carrying the rounding on keeps the total right when there are many small classes.
        owed += fraction * len(groups)
        count = min(max(round(owed), 1), len(groups) - 1)
        owed = float(np.clip(owed - count, -0.5, 0.5))
        held[groups[:count]] = True
    return np.flatnonzero(~held[group_of_row]), np.flatnonzero(held[group_of_row])


def check_fold_count(folds: int) -> None:
    if not isinstance(folds, int | np.integer) or folds < 2:
        raise InputError(f"Cross-validation needs at least 2 folds, not {folds!r}.")


def fold_rows(
    keys: np.ndarray, labels: np.ndarray, folds: int, seed: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each fold, the row numbers to train on and to test on. Every row is tested once."""
    check_fold_count(folds)
    group_of_row, classes = _shuffled_groups(keys, labels, seed)
    dealt = np.concatenate(classes)
    fold_of_group = np.empty(len(dealt), dtype=int)
    fold_of_group[dealt] = np.arange(len(dealt)) % folds
    fold_of_row = fold_of_group[group_of_row]
    return [
        (np.flatnonzero(fold_of_row != fold), np.flatnonzero(fold_of_row == fold))
        for fold in range(folds)
    ]


def turns(labels: np.ndarray) -> np.ndarray:
    """How many earlier rows have each row's label. Sorting by it takes the classes in turn.

    >>> turns(np.array([7, 7, 3, 7, 3])).tolist()
    [0, 1, 0, 2, 1]
    """
    order = np.argsort(labels, kind="stable")
    result = np.empty(len(labels), int)
    result[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return result


def _shuffled_groups(
    keys: np.ndarray, labels: np.ndarray, seed: int
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Each row's group of equal texts, and each class's groups in random order."""
    # A text with several labels counts towards the rarest, which has the fewest to spare.
    rarest_first = np.lexsort((labels, np.bincount(labels)[labels]))
    _, first, inverse = np.unique(keys[rarest_first], return_index=True, return_inverse=True)
    group_of_row = np.empty_like(inverse)
    group_of_row[rarest_first] = inverse
    group_labels = labels[rarest_first[first]]
    order = np.random.default_rng(seed).permutation(len(first))
    order = order[np.argsort(group_labels[order], kind="stable")]
    return group_of_row, np.split(order, np.flatnonzero(np.diff(group_labels[order])) + 1)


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
