"""Time and peak memory from 20,000 rows to 200,000, and streamed training beside in-memory.

Each measurement has a process of its own. Extraction and prediction use a tiny random BERT, and
training uses generated 12 x 768 stacks, sorted by label, in the cache's own shards.
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import corpora
import numpy as np

import cnntrans_tf as ct
from cnntrans_tf.catalogue import find_head
from cnntrans_tf.records import shards
from cnntrans_tf.records.sources import StackSource
from cnntrans_tf.records.store import Locations

SIZES, SHAPE, SHARD_ROWS, BUDGET_MB = (20_000, 200_000), (12, 768), 4000, "256"


def prepare(folder: Path) -> None:
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))
    import tiny_bert

    bert, (texts, labels) = tiny_bert.write(folder / "bert"), tiny_bert.rows(300)
    ct.TextClassifier(backbone=bert, cache=folder / "first").fit(texts, labels).save(
        folder / "model"
    )
    for rows in SIZES:
        lines = (f"{texts[n % 300]} {n},{labels[n % 300]}\n" for n in range(rows))
        (folder / f"{rows}.csv").write_text("text,label\n" + "".join(lines))
    values = np.random.default_rng(0).normal(size=(SHARD_ROWS, *SHAPE)).astype(np.float16)
    for number in range(SIZES[-1] // SHARD_ROWS):
        keys = (number * SHARD_ROWS + np.arange(SHARD_ROWS)).astype("S32")
        shards.write_shard(
            folder / "stacks" / f"{number:03}", keys, values, np.ones(SHARD_ROWS, int)
        )


def stacks(folder: Path, rows: int) -> ct.Features:
    paths = sorted(folder.glob("stacks/*/*.tfrecord"))[: rows // SHARD_ROWS]
    entries = np.concatenate([shards.read_index(path) for path in paths])
    source = StackSource(Locations(paths, np.arange(rows) // SHARD_ROWS, entries), SHAPE)
    labels, places = np.int32(np.arange(rows) * 4 // rows), np.arange(rows)
    return ct.Features(ct.FeatureSpec(*SHAPE, 4), entries["key"], labels, {"cls": source}, places)


def extract(folder: Path, rows: int) -> None:
    with tempfile.TemporaryDirectory(dir=folder) as cache:
        ct.extract(folder / f"{rows}.csv", backbone=folder / "bert", cache=cache)


def train(folder: Path, rows: int) -> None:
    recipe = find_head("softmax").recipe("default", {"epochs": 1, "patience": 12})
    ct.training.train_head("softmax", recipe, stacks(folder, rows), progress=False)


def evaluate(folder: Path, rows: int) -> None:
    ct.TextClassifier.load(folder / "model", cache=folder / "none").evaluate(folder / f"{rows}.csv")


def predict(folder: Path, rows: int) -> None:
    model = ct.TextClassifier.load(folder / "model", cache=folder / "none")
    model.predict_file(folder / f"{rows}.csv", folder / "out.csv")


def speeds(folder: Path, rows: int) -> None:
    """Steps of one compiled model, in turns on the two kinds of source."""
    streamed, kept = stacks(folder, rows), stacks(folder, rows)
    kept.sources["cls"] = StackSource(kept.read("cls"))
    for name, steps in [("cnn-trans-enc", 16), ("kim-cnn", 8), ("softmax", 160)]:
        entry = find_head(name)
        head = ct.training.build_head(entry, kept.spec, entry.default)
        ct.training.compile_head(head, entry.default, 10**4, 8)
        head.make_train_function()

        def seconds(features: ct.Features, head=head, steps=steps, entry=entry) -> float:
            batches = features.dataset("cls", entry.default.batch_size, shuffle=True, repeat=True)
            batches = iter(batches.map(lambda x, y: (ct.heads.inputs.arrange(head, x), y)))
            head.train_function(batches)
            started = time.perf_counter()
            for _ in range(steps // 8):
                head.train_function(batches)
            return time.perf_counter() - started

        head.train_on_batch(*next(iter(kept.dataset("cls", 2).map(lambda x, y: (x["cls"], y)))))
        ratio = statistics.median(seconds(kept) / seconds(streamed) for _ in range(3))
        print(f"{name} streams at {ratio:.0%} of its speed in memory.", file=sys.stderr)


def child(job: str, folder: str, rows: int) -> dict[str, float]:
    command = [sys.executable, __file__, "--child", job, folder, str(rows)]
    return json.loads(
        subprocess.check_output(command, env=os.environ | {"CNNTRANS_MEMORY_MB": BUDGET_MB})
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--jobs", nargs="+", default=["extract", "train", "evaluate", "predict", "speeds"]
    )
    parser.add_argument("--child", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        import cnntrans_tf.training.auto  # noqa: F401  Imports are not timed.

        job, folder, rows = arguments.child
        started = time.perf_counter()
        prepare(Path(folder)) if job == "prepare" else globals()[job](Path(folder), int(rows))
        megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(json.dumps([time.perf_counter() - started, megabytes]))
        return
    print(f"{corpora.hardware()}, with CNNTRANS_MEMORY_MB={BUDGET_MB}\n")
    print("| work | seconds | ratio | peak MB | ratio |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        child("prepare", folder, 0)
        for job in arguments.jobs:
            results = [child(job, folder, rows) for rows in SIZES[: 1 if job == "speeds" else 2]]
            if job != "speeds":
                cells = (f"{a:.0f} to {b:.0f} | {b / a:.2f}" for a, b in zip(*results, strict=True))
                print(f"| {job} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
