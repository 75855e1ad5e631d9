"""What a search gains over `train`, from 1,000 rows, scored on rows that no search saw.

A set is scored on its validation split if it is of GLUE, and else on its test split. A run resumes
from --out.
"""

import json
import logging
from pathlib import Path

import corpora
import numpy as np
from backbone_choice import GLUE

import cnntrans_tf as ct
from cnntrans_tf.storage.atomic import write_json

SETS = ["sst2", "trec6", "banking77", "rte"]
MINILM = {"backbone": "sentence-transformers/all-MiniLM-L6-v2"}
METHODS = {
    "train": {},
    "train-auto": {"backbone": "auto"},
    "search": {},
    "train-minilm": MINILM,
    "search-minilm": MINILM,
    "search-minilm-random": {**MINILM, "tuner": "random"},
}


def measure(arguments, name: str, method: str, out: Path) -> dict:
    whole = corpora.split(arguments.data, name, "train")
    train = corpora.sample(whole, 1000, seed=arguments.seed)
    test = corpora.split(arguments.data, name, "validation" if name in GLUE else "test")
    settings = {**METHODS[method], "metric": "accuracy", "seed": arguments.seed}
    if method.startswith("train"):
        return {"accuracy": 100 * ct.TextClassifier(**settings).fit(train).score(test)}
    result = ct.search.run(train, out=out, budget=arguments.budget, **settings)
    summary = result.summary
    return {
        "accuracy": 100 * result.classifier.score(test),
        "trials": summary["trials"],
        "time over budget": summary["seconds"] / summary["budget"],
        "share setting up": summary["setup_seconds"] / summary["seconds"],
    }


def main() -> None:
    parser = corpora.parser(__doc__)
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--budget", default="10m")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("runs/search-gain"))
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("cnntrans_tf").setLevel(logging.INFO)
    print(f"{corpora.hardware()}\n\n| method | {' | '.join(arguments.sets)} | mean | notes |")
    print("|---|" + "--:|" * (len(arguments.sets) + 1) + "---|")
    for method in arguments.methods:
        rows = []
        for name in arguments.sets:
            path = arguments.out / f"{method}-{name}-{arguments.seed}.json"
            if not path.exists():
                write_json(path, measure(arguments, name, method, path.with_suffix("")))
            rows.append(json.loads(path.read_text()))
        scores, *others = ([row[key] for row in rows] for key in rows[0])
        cells = " | ".join(f"{score:.1f}" for score in [*scores, np.mean(scores)])
        facts = zip(list(rows[0])[1:], others, strict=True)
        notes = "; ".join(f"{key} {min(each):.3g} to {max(each):.3g}" for key, each in facts)
        print(f"| {method} | {cells} | {notes} |", flush=True)


if __name__ == "__main__":
    main()
