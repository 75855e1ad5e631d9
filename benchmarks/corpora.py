"""Public data sets on disk: `<folder>/<name>/{train,validation,test}.tsv.gz`."""

import argparse
import os
import platform
from pathlib import Path

import numpy as np

from cnntrans_tf.backbone.config import DEFAULT_BACKBONE
from cnntrans_tf.data import Examples, read_examples
from cnntrans_tf.runtime.precision import cpu_flags

SPLITS = ("train", "validation", "test")


def parser(description: str | None) -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(description=description)
    result.add_argument("data", type=Path, help="holds <name>/{train,validation,test}.tsv.gz")
    result.add_argument("--backbone", default=DEFAULT_BACKBONE)
    return result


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


def hardware() -> str:
    flags = sorted(cpu_flags() & {"avx2", "avx512f", "avx512_bf16", "avx512_vnni", "amx_bf16"})
    return f"{platform.machine()}, {os.cpu_count()} cores, {', '.join(flags) or 'no known flags'}"
