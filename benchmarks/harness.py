"""What the benchmarks share: their command line, their tables and their resuming."""

import argparse
import json
import logging
import os
import platform
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

from cnntrans_tf.backbone.checkpoint import find_checkpoint
from cnntrans_tf.data import Examples
from cnntrans_tf.runtime.cpu import cpu_flags
from cnntrans_tf.runtime.settings import auto_precision
from cnntrans_tf.storage.atomic import write_json

BERT = "google-bert/bert-base-uncased"
MPNET = "sentence-transformers/all-mpnet-base-v2"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
PEERS = Path(__file__).with_name("peers")

Arguments = argparse.Namespace


def parser(description: str | None, backbone: str | None) -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    result.add_argument("data", type=Path, help="holds <name>/{train,validation,test}.tsv.gz")
    result.add_argument("--backbone", default=backbone)
    result.add_argument("--out", type=Path, default=Path("runs"), help="a run resumes from here")
    return result


def run(parser: argparse.ArgumentParser, *parts: Callable[[Arguments], None]) -> None:
    """Runs the part that the command line names."""
    named = {part.__name__.replace("_", "-"): part for part in parts}
    parser.add_argument("part", choices=named)
    parser.epilog = "\n".join(
        f"{name}: {part.__doc__.splitlines()[0]}" for name, part in named.items()
    )
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("cnntrans_tf").setLevel(logging.INFO)
    print(f"{hardware()}\n")
    named[arguments.part](arguments)


def hardware() -> str:
    flags = sorted(cpu_flags() & {"avx2", "avx512f", "avx512_bf16", "avx512_vnni", "amx_bf16"})
    return f"{platform.machine()}, {os.cpu_count()} cores, {', '.join(flags) or 'no known flags'}"


def resumed(path: Path, measure: Callable[..., Any], *arguments: object) -> Any:
    """What is stored at `path`, which is measured first if it is not there."""
    if not path.exists():
        write_json(path, measure(*arguments))
    return json.loads(path.read_text())


def header(*titles: str) -> None:
    row(*titles)
    print("|---|" + "--:|" * (len(titles) - 1))


def row(*cells: object, digits: int = 1) -> None:
    """A line of a Markdown table."""
    texts = (f"{cell:.{digits}f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"| {' | '.join(texts)} |", flush=True)


def ask_peer(command: list[str | Path], question: object) -> Any:
    """Runs a program that reads JSON and answers in it."""
    return json.loads(subprocess.check_output(command, input=json.dumps(question), text=True))


def train_peer(
    python: str, method: str, backbone: str, train: Examples, test: Examples
) -> tuple[list[str], float, float]:
    """SetFit's or PyTorch's predictions, its seconds of fitting, and its ms for one text."""
    job = {
        "method": method,
        "backbone": str(find_checkpoint(backbone).folder),
        "bfloat16": auto_precision(on_gpu=False) == "bfloat16",
        "train": [train.texts, train.labels.tolist()],
        "test": test.texts,
    }
    return ask_peer([python, PEERS / "trainers.py"], job)
