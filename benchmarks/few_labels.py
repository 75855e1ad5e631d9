"""Accuracy from class names, a few rows and unlabelled texts, and the labels that `suggest` saves.

The classes have the sets' own label names, and no descriptions. Rows and unlabelled texts come from
the training split, and scores from the test split. A run resumes from --out.
"""

import corpora
import harness
import numpy as np

import cnntrans_tf as ct
from cnntrans_tf.data import Examples
from cnntrans_tf.splits.stratified import turns

SETS = ["banking77", "ag_news", "dbpedia14"]
UNLABELLED = 2000
POOL = 5000
ROUND = 100
RANDOM_ROWS = 1000
# Rows of each class, and whether there are unlabelled texts.
STARTS = {
    "names": (0, False),
    "names-unlabelled": (0, True),
    "1-row": (1, False),
    "2-rows": (2, False),
    "8-rows": (8, False),
    "8-rows-unlabelled": (8, True),
}


def few_rows(pool: Examples, each: int) -> tuple[Examples, list[str]]:
    """The first rows of each class, and the texts of other rows."""
    is_first = turns(np.unique(pool.labels, return_inverse=True)[1]) < each
    others = pool.take(np.flatnonzero(~is_first)[:UNLABELLED])
    return pool.take(np.flatnonzero(is_first)), others.texts


def fit(start: str, pool: Examples, **settings) -> ct.TextClassifier:
    each, has_unlabelled = STARTS[start]
    rows, texts = few_rows(pool, each)
    classifier = ct.TextClassifier(classes=pool.classes(), **settings)
    return classifier.fit(rows if each else None, unlabelled=texts if has_unlabelled else None)


def setfit(pool: Examples, test: Examples, arguments) -> dict:
    rows = few_rows(pool, 8)[0]
    python = arguments.peer_python
    labels, seconds, _ = harness.train_peer(python, "setfit", arguments.backbone, rows, test)
    return {"accuracy": 100 * np.mean(np.array(labels, object) == test.labels), "seconds": seconds}


def suggested(pool: Examples, test: Examples, backbone: str) -> dict:
    """From names alone, a round of labels at a time, until it matches the random rows' accuracy."""
    pool = pool.take(range(POOL))
    classifier = ct.TextClassifier(backbone=backbone, classes=pool.classes(), metric="accuracy")
    goal = classifier.fit(pool.take(range(RANDOM_ROWS))).score(test)
    chosen = []
    curve = [classifier.fit().score(test)]
    while curve[-1] < goal and len(chosen) < 2 * RANDOM_ROWS:
        chosen += classifier.suggest(pool.texts, ROUND).tolist()
        curve.append(classifier.fit(pool.take(chosen)).score(test))
    return {"labels": len(chosen), "goal": 100 * goal, "curve": curve}


def measure(method: str, pool: Examples, test: Examples, arguments) -> dict:
    if method == "setfit":
        return setfit(pool, test, arguments)
    settings = {"backbone": arguments.backbone, "entailment": arguments.entailment}
    if arguments.backbone != "auto":  # Prediction reads the cache, and so is quick from here on.
        ct.extract(test, backbone=arguments.backbone)
    if method == "suggest":
        ct.extract(pool.take(range(POOL)), backbone=arguments.backbone)
        return suggested(pool, test, arguments.backbone)
    return {"accuracy": 100 * fit(method, pool, **settings).score(test)}


def main() -> None:
    parser = harness.parser(__doc__, harness.MINILM)
    methods = [*STARTS, "suggest", "setfit"]
    parser.add_argument("--methods", nargs="+", choices=methods, default=methods[:-1])
    parser.add_argument("--peer-python", help="has setfit")
    parser.add_argument("--samples", type=int, default=3)
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--entailment", default="auto")
    parser.add_argument("--validation", action="store_true", help="for choosing: no test rows")
    arguments = parser.parse_args()
    sets = arguments.sets
    print(f"{arguments.backbone} on {harness.hardware()}\n\n| | {' | '.join(sets)} | mean |")
    for method in arguments.methods:
        results = []
        for name in sets:
            train, test = corpora.train_and_test(arguments.data, name, arguments.validation)
            for seed in range(arguments.samples):
                path = arguments.out / "few-labels" / f"{method}-{name}-{seed}.json"
                pool = corpora.sample(train, len(train), seed=seed)
                results.append(harness.resumed(path, measure, method, pool, test, arguments))
        for key in [key for key in results[0] if key != "curve"]:
            means = np.reshape([each[key] for each in results], (len(sets), -1)).mean(axis=1)
            cells = " | ".join(f"{value:.1f}" for value in [*means, means.mean()])
            print(f"| {method}, {key} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
