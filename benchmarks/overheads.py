"""The other costs: start-up, a busy machine, a large cache, two models and very long texts."""

import json
import os
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path

import corpora
import numpy as np
from extraction import BACKBONES
from sklearn.model_selection import GridSearchCV

import cnntrans_tf as ct

SMALL, LARGE = BACKBONES[-1], BACKBONES[1]


def report(name: str, base: Callable[[], float], other: Callable[[], float], rounds: int) -> None:
    values = np.array([(base(), other()) for _ in range(rounds)])
    first, second = np.median(values, axis=0)
    ratio = np.median(values[:, 1] / values[:, 0])
    print(f"| {name} | {first:.4g} | {second:.4g} | {ratio:.2f} |", flush=True)


def run(*arguments: object) -> tuple[float, float, str]:
    """A new interpreter's seconds, peak megabytes and output."""
    started, command = time.perf_counter(), [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        output, (_, status, usage) = process.stdout.read(), os.wait4(process.pid, 0)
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
    for name in BACKBONES:
        report(
            f"seconds to import TensorFlow, and to start and end `extract` on {Path(name).name}",
            lambda: run("-c", "import tensorflow")[0],
            lambda name=name: extract(rows.texts[:50], "--backbone", name)[0],
            rounds,
        )


def busy(rows: ct.data.Examples, rounds: int) -> None:
    classifier = ct.TextClassifier(backbone=SMALL).fit(rows)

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
            for name, cache in ((SMALL, "few"), (SMALL, "many"), (LARGE, "few"))
        )
        for number in range(327):
            ct.extract([f"Text {number}"], backbone=SMALL, cache=many.cache)
        alone, crowded, in_turn = (
            lambda pair=pair: milliseconds(*pair)
            for pair in ((few, few), (many, many), (few, other))
        )
        report("ms to predict a text, with 2 shards cached and with 656", alone, crowded, rounds)
        report("the same, alone and in turn with another model", alone, in_turn, rounds)


def memory(rows: ct.data.Examples, rounds: int) -> None:
    options, whole = ["--backbone", SMALL, "--max-length", 16], " ".join(rows.texts)
    report(
        "peak MB of `extract --max-length 16` on 1,000 texts of 100 characters and of 50,000",
        lambda: extract([whole[n : n + 100] for n in range(1000)], *options)[1],
        lambda: extract([whole[n : n + 50_000] for n in range(1000)], *options)[1],
        1,
    )


def main() -> None:
    parts = {part.__name__: part for part in (start_up, memory, busy, prediction)}
    parser = corpora.parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    rows = corpora.sample(corpora.split(arguments.data, "sst5", "train"), 2000)
    print(f"{corpora.hardware()}\n\n| cost | first | second | ratio |\n|---|--:|--:|--:|")
    for name in arguments.parts:
        parts[name](rows, arguments.rounds)


if __name__ == "__main__":
    main()
