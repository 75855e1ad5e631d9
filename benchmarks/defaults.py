"""The defaults: scores among near copies, the cost of finding those, and the time to train."""

import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import corpora
import harness
import numpy as np
from harness import BERT, MINILM, Arguments, header, row

import cnntrans_tf as ct
from cnntrans_tf.data import Examples
from cnntrans_tf.splits.near_copies import copy_groups

EDITS = {
    "none": None,
    "a trailing space": lambda text, number: f"{text} ",
    "upper case": lambda text, number: text.upper(),
    "`[ticket 1007]` after it": lambda text, number: f"{text} [ticket {1000 + number}]",
    "`RT @user:` before it": lambda text, number: f"RT @user{number}: {text}",
    "a word dropped": lambda text, number: text.partition(" ")[2] or text,
}


def copies(arguments: Arguments) -> None:
    """The left-out accuracy and the test's, on 200 rows of SST-5 and an edited copy of each."""
    whole, test = corpora.train_and_test(arguments.data, "sst5")
    train = corpora.sample(whole, 200)
    test = corpora.sample(test, 1500)
    ct.extract(test, backbone=arguments.backbone)  # Prediction then reads the cache.
    header("the copy has", "left-out", "its interval", "test")
    for name, edit in EDITS.items():
        rows = train
        if edit:
            texts = [*train.texts, *map(edit, train.texts, range(len(train)))]
            rows = Examples(texts, labels=np.tile(train.labels, 2))
        scores = ct.TextClassifier(backbone=arguments.backbone).fit(rows, test_data=test).scores_
        own = scores["validation"]
        interval = "{:.1f} to {:.1f}".format(*np.multiply(own["accuracy_interval"], 100))
        row(name, 100 * own["accuracy"], interval, 100 * scores["test"]["accuracy"])


def scaling(arguments: Arguments) -> None:
    """The time to find near copies, among rows that are spliced from two real ones each."""
    sets = (corpora.split(arguments.data, name, "train") for name in ("sst5", "banking77", "qqp"))
    words = [text.split() for rows in sets for text in rows.texts]
    draw = random.Random(0).choice
    header("rows", "seconds", "microseconds a row", "peak MB")
    for count in (10_000, 100_000, 1_000_000):
        texts = [" ".join(draw(words)[:8] + draw(words)[-8:]) for _ in range(count)]
        started = time.perf_counter()
        copy_groups([texts])
        seconds = time.perf_counter() - started
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1000
        row(f"{count:,}", seconds, 1e6 * seconds / count, peak)


def train_seconds(rows: Examples, *options: str) -> float:
    """The whole command, with an empty cache."""
    with tempfile.TemporaryDirectory() as folder:
        cells = zip(*rows.text_columns, rows.labels, strict=True)
        names = ["text", "text_pair"][: len(rows.text_columns)]
        lines = ["\t".join(line) for line in [[*names, "label"], *cells]]
        Path(folder, "rows.tsv").write_text("\n".join(lines), encoding="utf-8")
        command = [sys.executable, "-m", "cnntrans_tf", "train", "rows.tsv", "--quotes", "literal"]
        command += ["--out", "model", "--cache", "cache", *options]
        started = time.perf_counter()
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        return time.perf_counter() - started


def timing(arguments: Arguments) -> None:
    """Plain `train` on 1,000 rows, beside the same on BERT-base. Download the backbones first."""
    header("set", "seconds", "on BERT-base", "ratio")
    for name in arguments.sets:
        rows = corpora.sample(corpora.split(arguments.data, name, "train"), 1000)
        rounds = [
            (train_seconds(rows), train_seconds(rows, "--backbone", BERT))
            for _ in range(arguments.rounds)
        ]
        plain, bert = np.transpose(rounds)
        row(name, np.median(plain), np.median(bert), f"{np.median(plain / bert):.2f}")


if __name__ == "__main__":
    parser = harness.parser(__doc__, MINILM)
    sets = ["sst2", "trec6", "banking77", "rte", "sst5", "cola"]
    parser.add_argument("--sets", nargs="+", default=sets)
    parser.add_argument("--rounds", type=int, default=3, help="for `timing`")
    harness.run(parser, copies, scaling, timing)
