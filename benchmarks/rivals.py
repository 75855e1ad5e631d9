"""Accuracy and wall time beside TF-IDF, a frozen embedding, SetFit and full fine-tuning.

Every method gets the same rows and backbone, one at a time. Times run from raw training texts to a
fitted model, without imports, loading the backbone or scoring. A run resumes from --out.
"""

import json
import subprocess
import tempfile
import time
from pathlib import Path

import corpora
import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cnntrans_tf as ct
from cnntrans_tf.backbone.checkpoint import find_checkpoint
from cnntrans_tf.storage.atomic import write_json

METHODS = {
    "tf-idf": "TF-IDF and logistic regression",
    "frozen": "frozen embedding and logistic regression",
    "auto": "cnntrans",
    "setfit": "SetFit",
    "fine-tuning": "full fine-tuning",
    "budget": "cnntrans, given the shorter of those two times",
}


def measure(method, train, test, arguments, earlier):
    """The predictions for `test`, and the seconds of fitting."""
    if method in ("setfit", "fine-tuning"):
        job = {
            "method": method,
            "backbone": str(find_checkpoint(arguments.backbone).folder),
            "steps": arguments.setfit_steps,
            "epochs": arguments.epochs,
            "train": [train.texts, train.labels.tolist()],
            "test": test.texts,
        }
        command = [arguments.peer_python, str(Path(__file__).with_name("rival_peers.py"))]
        return json.loads(subprocess.check_output(command, input=json.dumps(job), text=True))
    with tempfile.TemporaryDirectory() as cache:
        settings, started = {"backbone": arguments.backbone, "cache": cache}, time.perf_counter()
        if method == "tf-idf":
            words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
            model = make_pipeline(words, LogisticRegression(C=20, max_iter=500))
            predict = model.fit(train.texts, train.labels).predict
        elif method == "frozen":
            model = make_pipeline(StandardScaler(), LogisticRegression(C=0.03, max_iter=500))
            model.fit(ct.extract(train, **settings).to_numpy("mean")[:, -1], train.labels)

            def predict(texts):
                return model.predict(ct.extract(texts, **settings).to_numpy("mean")[:, -1])
        else:
            budget = None
            if method == "budget":
                # Our budget starts after extraction, so that time is taken off it.
                budget = min(earlier[name]["seconds"] for name in ("setfit", "fine-tuning"))
                budget = max(1, budget - earlier["frozen"]["seconds"])
            predict = ct.TextClassifier(budget=budget, **settings).fit(train).predict
        seconds = time.perf_counter() - started
        return predict(test.texts), seconds


def main() -> None:
    parser = corpora.parser(__doc__)
    parser.add_argument("--peer-python", required=True, help="has torch, transformers and setfit")
    parser.add_argument("--sets", nargs="+", default=["sst2", "trec6", "banking77"])
    parser.add_argument("--test-rows", type=int, default=1000)
    parser.add_argument("--setfit-steps", type=int, default=120, help="of 16 pairs each")
    parser.add_argument("--epochs", type=int, default=4, help="of full fine-tuning")
    parser.add_argument("--out", type=Path, default=Path("runs/rivals"))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as cache:  # Loads the backbone and the libraries.
        warm = corpora.sample(corpora.split(arguments.data, "sst2", "train"), 60)
        ct.TextClassifier(backbone=arguments.backbone, cache=cache).fit(warm)
    results = {name: {} for name in arguments.sets}
    for name, own in results.items():
        train = corpora.sample(corpora.split(arguments.data, name, "train"), 1000)
        test = corpora.sample(corpora.split(arguments.data, name, "test"), arguments.test_rows)
        for method in METHODS:
            path = arguments.out / f"{name}-{method}.json"
            if not path.exists():
                labels, seconds = measure(method, train, test, arguments, own)
                accuracy = 100 * np.mean(np.array(labels, object) == test.labels)
                write_json(path, {"accuracy": accuracy, "seconds": seconds})
            own[method] = json.loads(path.read_text())

    print(f"{arguments.backbone} on {corpora.hardware()}\n")
    print(f"| | {' | '.join(results)} | mean | mean seconds |\n|---|{'--:|' * (len(results) + 2)}")
    for method, title in METHODS.items():
        scores, times = (
            [own[method][key] for own in results.values()] for key in ("accuracy", "seconds")
        )
        cells = " | ".join(f"{score:.1f}" for score in [*scores, np.mean(scores)])
        print(f"| {title} | {cells} | {np.mean(times):.0f} |")


if __name__ == "__main__":
    main()
