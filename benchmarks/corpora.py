"""Public data sets on disk: `<folder>/<name>/{train,validation,test}.tsv.gz`."""

from pathlib import Path

import numpy as np

from cnntrans_tf.data import Examples, read_examples

SPLITS = ("train", "validation", "test")
HELD_OUT = 1500
GLUE = ("sst2", "cola", "mrpc", "mnli", "rte", "qqp")


def split(folder: Path, name: str, part: str) -> Examples | None:
    path = folder / name / f"{part}.tsv.gz"
    return read_examples(path) if part == "train" or path.exists() else None


def whole(folder: Path, name: str, rows: int | None = None) -> Examples:
    """All splits of a set together, or a seeded sample of `rows` from them."""
    parts = [examples for part in SPLITS if (examples := split(folder, name, part))]
    examples = Examples(
        [text for part in parts for text in part.texts],
        [text for part in parts for text in part.pairs] if parts[0].pairs else None,
        np.concatenate([part.labels for part in parts]),
        source=name,
    )
    return examples if rows is None else sample(examples, rows)


def sample(examples: Examples, rows: int, start: int = 0, seed: int = 0) -> Examples:
    """`rows` rows from `start` on, in a seeded random order."""
    order = np.random.default_rng(seed).permutation(len(examples))
    return examples.take(order[start : start + rows].tolist())


def train_and_test(
    folder: Path, name: str, for_choosing: bool = False
) -> tuple[Examples, Examples]:
    """GLUE keeps its test labels back, so its sets are scored on their validation splits.

    `for_choosing` between designs, some of the training rows stand in for the test split.
    """
    train = split(folder, name, "train")
    if for_choosing:
        return sample(train, len(train), HELD_OUT), sample(train, HELD_OUT)
    return train, split(folder, name, "validation" if name in GLUE else "test")
