"""Reading 100,000 and a million rows in each format, and `inspect` on 10,000, start-up included."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import corpora
import numpy as np

from cnntrans_tf import read_examples
from cnntrans_tf.data.table import Table
from cnntrans_tf.data.writing import save_table

ENDINGS = ("csv", "tsv.gz", "jsonl", "parquet", "xlsx")
ROUNDS = 3


def seconds(work, *arguments) -> float:
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def inspect(path: Path) -> None:
    subprocess.check_output([sys.executable, "-m", "cnntrans_tf", "inspect", path])


def main() -> None:
    parser = corpora.parser(__doc__)
    parser.add_argument("--formats", nargs="+", default=ENDINGS)
    arguments = parser.parse_args()
    source = corpora.split(arguments.data, "banking77", "train")
    picks = np.random.default_rng(0).integers(len(source), size=10**6)
    rows = [
        {"text": f"{source.texts[pick]} {number}", "label": source.labels[pick]}
        for number, pick in enumerate(picks)
    ]
    print(f"{corpora.hardware()}. Medians of {ROUNDS} rounds in turns.\n")
    print(
        "| format | inspect 10,000, s | 100,000, s | 1,000,000, s | ratio |\n|---|--:|--:|--:|--:|"
    )
    for ending in arguments.formats:
        with tempfile.TemporaryDirectory() as folder:
            paths = []
            for count in (10**4, 10**5, 10**6)[: 1 if ending == "xlsx" else 3]:
                paths.append(Path(folder, f"{count}.{ending}"))
                save_table(Table.of("rows", "csv", ["text", "label"], rows[:count]), paths[-1])
            works = list(zip([inspect, read_examples, read_examples], paths, strict=False))
            times = [[seconds(*work) for work in works] for _ in range(ROUNDS)]
        cells = [f"{statistics.median(column):.2f}" for column in zip(*times, strict=True)]
        if len(paths) > 1:
            cells.append(f"{statistics.median(large / small for _, small, large in times):.1f}")
        print(f"| {ending} | {' | '.join([*cells, '', '', ''][:4])} |", flush=True)


if __name__ == "__main__":
    main()
