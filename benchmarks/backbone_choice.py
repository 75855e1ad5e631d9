"""`--backbone auto`: its score from 1,000 rows and from whole sets, and the time it takes.

A set is scored on its validation split if it is of GLUE, and else on its test split.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import corpora
import numpy as np

import cnntrans_tf as ct

SETS = {
    "few": ["sst2", "trec6", "banking77", "rte", "mrpc", "qqp"],
    "whole": ["sst5", "sst2", "banking77", "mrpc", "cola"],
    "time": ["trec6", "banking77", "ag_news", "qqp"],
}
GLUE = ("sst2", "rte", "mrpc", "qqp", "cola")


def accuracy(data: Path, names: list[str], backbone: str, rows: int | None, seeds: int) -> None:
    print("| set | accuracy for each sample | mean | chosen |\n|---|---|--:|---|")
    means = []
    for name in names:
        whole = corpora.split(data, name, "train")
        test = corpora.split(data, name, "validation" if name in GLUE else "test")
        scores, chosen = [], []
        for seed in range(seeds):
            train = corpora.sample(whole, rows, seed=seed) if rows else whole
            classifier = ct.TextClassifier(backbone=backbone, metric="accuracy", seed=seed)
            classifier.fit(train, test_data=test)
            scores.append(100 * classifier.scores_["test"]["accuracy"])
            chosen.append(Path(classifier.manifest_.backbone["name"]).name)
        means.append(np.mean(scores))
        each = ", ".join(f"{score:.1f}" for score in scores)
        print(f"| {name} | {each} | {means[-1]:.1f} | {', '.join(chosen)} |", flush=True)
    print(f"| mean | | {np.mean(means):.2f} | |")


def timed_training(file: Path, backbone: str) -> tuple[float, dict]:
    """The whole command, into an empty cache."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "cnntrans_tf", "train", file, "--backbone", backbone]
        command += ["--out", Path(folder, "model"), "--cache", folder, "--json", "--quiet"]
        started = time.perf_counter()
        result = json.loads(subprocess.check_output(command))
        return time.perf_counter() - started, result


def choosing_time(data: Path, names: list[str], backbone: str) -> None:
    print("| set | chosen | rows tried | auto, s | named, s | ratio |\n|---|---|---|--:|--:|--:|")
    for name in names:
        rows = corpora.sample(corpora.split(data, name, "train"), 5000)
        keys = ["text", *(["text_pair"] if rows.pairs else []), "label"]
        with tempfile.TemporaryDirectory() as folder:
            cells = zip(*rows.text_columns, map(str, rows.labels), strict=True)
            lines = (json.dumps(dict(zip(keys, row, strict=True))) for row in cells)
            (file := Path(folder, "rows.jsonl")).write_text("\n".join(lines))
            auto, result = timed_training(file, backbone)
            named, _ = timed_training(file, result["backbone"])
        tried = ", ".join(str(each["rows"]) for each in result["training"]["backbones"])
        figures = f"{auto:.0f} | {named:.0f} | {auto / named:.2f}"
        print(f"| {name} | {Path(result['backbone']).name} | {tried} | {figures} |", flush=True)


def main() -> None:
    parser = corpora.parser(__doc__)
    parser.add_argument("part", choices=SETS)
    parser.add_argument("--sets", nargs="+")
    parser.add_argument("--seeds", type=int, default=3, help="samples of 1,000 rows")
    parser.set_defaults(backbone="auto")
    arguments = parser.parse_args()
    print(f"{corpora.hardware()}\n")
    common = arguments.data, arguments.sets or SETS[arguments.part], arguments.backbone
    if arguments.part == "time":
        choosing_time(*common)
    else:
        accuracy(*common, *((1000, arguments.seeds) if arguments.part == "few" else (None, 1)))


if __name__ == "__main__":
    main()
