"""The costs beside the backbone's: start-up, a busy machine, a large cache, many rows or trials."""

import json
import logging
import os
import resource
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import corpora
import harness
import numpy as np
from harness import BERT, MINILM, MPNET, Arguments, header, row
from sklearn.model_selection import GridSearchCV

import cnntrans_tf as ct
from cnntrans_tf.catalogue import find_head
from cnntrans_tf.records import shards
from cnntrans_tf.records.sources import StackSource
from cnntrans_tf.records.store import Locations

SIZES = (20_000, 200_000)
SHAPE = (12, 768)
SHARD_ROWS = 4000
BUDGET_MB = "256"


def report(name: str, base: Callable[[], float], other: Callable[[], float], rounds: int) -> None:
    values = np.array([(base(), other()) for _ in range(rounds)])
    first, second = np.median(values, axis=0)
    ratio = np.median(values[:, 1] / values[:, 0])
    print(f"| {name} | {first:.4g} | {second:.4g} | {ratio:.2f} |", flush=True)


def run(*arguments: object) -> tuple[float, float, str]:
    """A new interpreter's seconds, peak megabytes and output."""
    started = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        output = process.stdout.read()
        (_, status, usage) = os.wait4(process.pid, 0)
    assert status == 0, command
    return time.perf_counter() - started, usage.ru_maxrss / 1024, output.decode()


def extract(texts: list[str], *options: object) -> tuple[float, float]:
    """The command's seconds beyond those that it reports, and its peak megabytes."""
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "texts.json")).write_text(json.dumps([{"text": t} for t in texts]))
        command = ["-m", "cnntrans_tf", "extract", file, "--cache", folder, "--json", *options]
        seconds, megabytes, output = run(*command)
    return seconds - json.loads(output)["seconds"], megabytes


def start_up(rows: ct.data.Examples, rounds: int) -> None:
    for name in (BERT, MPNET, MINILM):
        report(
            f"seconds to import TensorFlow, and to start and end `extract` on {Path(name).name}",
            lambda: run("-c", "import tensorflow")[0],
            lambda name=name: extract(rows.texts[:50], "--backbone", name)[0],
            rounds,
        )


def busy(rows: ct.data.Examples, rounds: int) -> None:
    classifier = ct.TextClassifier(backbone=MINILM).fit(rows)

    def idle() -> float:
        return timeit.timeit(lambda: classifier.fit(rows), number=1)

    def beside_another() -> float:
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
            try:
                return idle()
            finally:
                other.kill()

    def in_a_grid(jobs: int) -> float:
        every = [(np.arange(len(rows)), np.arange(10))]
        grid = GridSearchCV(classifier, {"seed": [0, 1]}, cv=every, n_jobs=jobs, refit=False)
        return grid.fit(list(rows.texts), rows.labels).cv_results_["mean_fit_time"].mean()

    report(
        "seconds to fit 2,000 cached rows, idle and beside a busy process",
        idle,
        beside_another,
        rounds,
    )
    in_a_grid(2)  # Its workers start.
    report(
        "the same in `GridSearchCV`, with 1 job and 2",
        lambda: in_a_grid(1),
        lambda: in_a_grid(2),
        rounds,
    )


def prediction(rows: ct.data.Examples, rounds: int) -> None:
    def milliseconds(model: ct.TextClassifier, before: ct.TextClassifier) -> float:
        def call(which: ct.TextClassifier = model) -> object:
            return which.predict(["A text that no cache has seen before."])

        return 1000 * np.median(timeit.repeat(call, lambda: call(before), number=1, repeat=15))

    with tempfile.TemporaryDirectory() as folder:
        few, many, other = (
            ct.TextClassifier(backbone=name, cache=Path(folder, cache)).fit(rows.take(range(200)))
            for name, cache in ((MINILM, "few"), (MINILM, "many"), (MPNET, "few"))
        )
        for number in range(327):
            ct.extract([f"Text {number}"], backbone=MINILM, cache=many.cache)
        alone, crowded, in_turn = (
            lambda pair=pair: milliseconds(*pair)
            for pair in ((few, few), (many, many), (few, other))
        )
        report("ms to predict a text, with 2 shards cached and with 656", alone, crowded, rounds)
        report("the same, alone and in turn with another model", alone, in_turn, rounds)


def memory(rows: ct.data.Examples, rounds: int) -> None:
    options = ["--backbone", MINILM, "--max-length", 16]
    whole = " ".join(rows.texts)
    report(
        "peak MB of `extract --max-length 16` on 1,000 texts of 100 characters and of 50,000",
        lambda: extract([whole[n : n + 100] for n in range(1000)], *options)[1],
        lambda: extract([whole[n : n + 50_000] for n in range(1000)], *options)[1],
        1,
    )


def overheads(arguments: Arguments) -> None:
    """Start-up, very long texts, a busy machine, a large cache and two models in turn."""
    rows = corpora.sample(corpora.split(arguments.data, "sst5", "train"), 2000)
    header("cost", "first", "second", "ratio")
    for measure in (start_up, memory, busy, prediction):
        measure(rows, arguments.rounds)


def prepare(folder: Path) -> None:
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))
    import tiny_bert

    bert = tiny_bert.write(folder / "bert")
    (texts, labels) = tiny_bert.rows(300)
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
    labels = np.int32(np.arange(rows) * 4 // rows)
    places = np.arange(rows)
    return ct.Features(ct.FeatureSpec(*SHAPE, 4), entries["key"], labels, {"cls": source}, places)


def work(job: str, folder: Path, rows: int) -> tuple[float, float]:
    """Its seconds without imports, and its process's peak megabytes."""
    train_head = ct.training.train_head
    file = folder / f"{rows}.csv"
    started = time.perf_counter()
    if job == "extract":
        ct.extract(file, backbone=folder / "bert", cache=folder / f"cache-{rows}")
    elif job == "train":
        recipe = find_head("softmax").recipe("default", {"epochs": 1, "patience": 12})
        train_head("softmax", recipe, stacks(folder, rows), progress=False)
    else:
        model = ct.TextClassifier.load(folder / "model", cache=folder / "none")
        if job == "evaluate":
            model.evaluate(file)
        else:
            model.predict_file(file, folder / "out.csv")
    return time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def scale(arguments: Arguments) -> None:
    """Time and peak memory from 20,000 rows to 200,000, each in a process of its own.

    Training reads generated 12 x 768 stacks, sorted by label. The rest use a tiny random BERT.
    """
    os.environ["CNNTRANS_MEMORY_MB"] = BUDGET_MB
    header("work", "seconds", "ratio", "peak MB", "ratio")
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, max_tasks_per_child=1) as pool,
    ):
        pool.submit(prepare, Path(folder)).result()
        for job in ("extract", "train", "evaluate", "predict"):
            results = [pool.submit(work, job, Path(folder), rows).result() for rows in SIZES]
            row(job, *(f"{a:.0f} to {b:.0f} | {b / a:.2f}" for a, b in zip(*results, strict=True)))


def many_trials(arguments: Arguments) -> None:
    """A search's memory over 200 trials, whose random proposals keep changing the architecture."""
    sizes = []

    def note(record: logging.LogRecord) -> bool:
        if record.getMessage().startswith("Trial"):
            pages = int(Path("/proc/self/statm").read_text().split()[1])
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            sizes.append((pages * resource.getpagesize() / 2**20, peak))
        return True

    logging.getLogger("cnntrans_tf").addFilter(note)
    rows = corpora.sample(corpora.split(arguments.data, "trec6", "train"), 150)
    settings = {"backbone": MINILM, "fine_tune": ["1"], "tuner": "hyperband", "max_trials": 200}
    with tempfile.TemporaryDirectory() as folder:
        ct.search.run(rows, out=Path(folder, "model"), budget="2h", **settings)
    header("trials", "mean resident MB", "peak MB so far")
    for start in range(0, len(sizes), 40):
        resident, peak = np.transpose(sizes[start : start + 40])
        row(f"{start + 1} to {start + len(peak)}", resident.mean(), peak[-1], digits=0)


if __name__ == "__main__":
    parser = harness.parser(__doc__, backbone=None)
    parser.add_argument("--rounds", type=int, default=3)
    harness.run(parser, overheads, scale, many_trials)
