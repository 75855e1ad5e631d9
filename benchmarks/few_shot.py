"""The published samples of five and ten rows a class, with no other data."""

import logging
import time
from pathlib import Path

import corpora
import harness
import numpy as np
from harness import Arguments, header, resumed, row

import cnntrans_tf as ct
from cnntrans_tf.data import Examples

SAMPLES = ["banking77-5", "banking77-10", "hwu64-5", "hwu64-10"]
OTHER_ROWS = 2000


def other_rows(arguments: Arguments, name: str) -> Examples:
    """Training rows that are in neither sample."""
    whole = corpora.split(arguments.data, name, "train")
    samples = (corpora.split(arguments.data, name, f"train_{count}") for count in (5, 10))
    taken = [text for rows in samples for text in rows.texts]
    return corpora.sample(whole.take(np.flatnonzero(~np.isin(whole.texts, taken))), OTHER_ROWS)


def measure(arguments: Arguments, sample: str, budget: str | None) -> dict:
    name, count = sample.split("-")
    train = corpora.split(arguments.data, name, f"train_{count}")
    test = corpora.split(arguments.data, name, "test")
    if arguments.validation:
        test = other_rows(arguments, name)
    classifier = ct.TextClassifier(backbone=arguments.backbone, budget=budget)
    started = time.perf_counter()
    classifier.fit(train)
    seconds = time.perf_counter() - started
    scores = classifier.evaluate(test)
    return {
        "accuracy": 100 * scores["accuracy"],
        "left-out": 100 * classifier.scores_["validation"]["accuracy"],
        "calibration error": 100 * scores["calibration_error"],
        "seconds": seconds,
        "backbone": Path(classifier.backbone_.checkpoint.name).name,
        "members": " + ".join(classifier.manifest_.training.members),
    }


def main() -> None:
    logging.disable(logging.WARNING)
    # The backbones that `auto` always tries. Its reserve has seen rows of these sets.
    parser = harness.parser(__doc__, f"auto:{harness.MINILM},{harness.MPNET}")
    parser.add_argument("--samples", nargs="+", choices=SAMPLES, default=SAMPLES)
    parser.add_argument("--budgets", nargs="+", default=["none", "15m"])
    parser.add_argument("--validation", action="store_true", help="for choosing: no test rows")
    arguments = parser.parse_args()
    print(f"{harness.hardware()}\n")
    scores = ("accuracy", "left-out", "calibration error")
    header("sample", "budget", *scores, "seconds", "backbone", "members")
    for sample in arguments.samples:
        for budget in arguments.budgets:
            path = arguments.out / "few-shot" / f"{sample}-{budget}.json"
            given = None if budget == "none" else budget
            row(sample, budget, *resumed(path, measure, arguments, sample, given).values())


if __name__ == "__main__":
    main()
