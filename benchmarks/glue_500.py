"""The second paper's experiment: 500 training rows of six GLUE tasks.

Every method gets the same 500 rows and no others, cut to 128 tokens. Scores are on the tasks'
official validation splits, or on 1,000 of their rows, which no search sees.
"""

from pathlib import Path

import corpora
import harness
import numpy as np
from harness import Arguments, header, resumed, row

import cnntrans_tf as ct

ROWS = 500
SCORED_ROWS = 1000
# The paper's Table 4, in the order of `corpora.GLUE`.
PUBLISHED = {
    "the paper's baseline": (83.5, 76.1, 73.3, 46.3, 56.6, 73.6),
    "the paper's search": (86.9, 76.3, 75.2, 52.9, 60.6, 75.1),
}
# `nas-cola` is the paper's baseline: [CLS] and one dense layer, with all layers tuned.
BASELINE = {"head": "nas-cola", "recipe": "paper", "options": {"epochs": 10}}


def score(arguments: Arguments, method: str, task: str, settings: dict, out: Path) -> dict:
    whole, test = corpora.train_and_test(arguments.data, task)
    train = corpora.sample(whole, ROWS, seed=arguments.seed)
    test = corpora.sample(test, SCORED_ROWS)
    settings = {**settings, "max_length": 128, "metric": "accuracy", "seed": arguments.seed}
    if method == "search":
        result = ct.search.run(train, out=out, budget=arguments.budget, **settings)
        classifier = result.classifier
        trials = result.summary["trials"]
    else:
        classifier = ct.TextClassifier(**settings).fit(train)
        trials = 0
    backbone = Path(classifier.backbone_.checkpoint.name).name
    return {"accuracy": 100 * classifier.score(test), "trials": trials, "backbone": backbone}


def table(arguments: Arguments, name: str, tasks: list[str], methods: dict[str, dict]) -> None:
    header("", *tasks, "mean")
    for title, published in PUBLISHED.items():
        scores = [published[corpora.GLUE.index(task)] for task in tasks]
        row(title, *scores, np.mean(scores))
    for method in arguments.methods or methods:
        results = []
        for task in tasks:
            out = arguments.out / "glue" / f"{name}-{method}-{task}-{arguments.seed}"
            job = arguments, method, task, methods[method], out
            results.append(resumed(out.with_suffix(".json"), score, *job))
        scores = [result["accuracy"] for result in results]
        row(method, *scores, np.mean(scores))
        row("its backbone and trials", *(f"{r['backbone']}, {r['trials']}" for r in results), "")


def one_backbone(arguments: Arguments) -> None:
    """The paper's baseline, `train` and `search` on BERT-base."""
    named = {"backbone": arguments.backbone}
    methods = {"baseline": named | BASELINE, "train": named, "search": named}
    table(arguments, Path(arguments.backbone).name, arguments.tasks or list(corpora.GLUE), methods)


def any_backbone(arguments: Arguments) -> None:
    """`train --backbone auto` and `search`. MNLI is left out, since a candidate has learnt it."""
    tasks = arguments.tasks or [task for task in corpora.GLUE if task != "mnli"]
    table(arguments, "any", tasks, {"train": {"backbone": "auto"}, "search": {}})


if __name__ == "__main__":
    parser = harness.parser(__doc__, harness.BERT)
    parser.add_argument("--budget", default="10m", help="of each search")
    parser.add_argument("--tasks", nargs="+", choices=corpora.GLUE)
    parser.add_argument("--methods", nargs="+", choices=["baseline", "train", "search"])
    parser.add_argument("--seed", type=int, default=0)
    harness.run(parser, one_backbone, any_backbone)
