"""Accuracy on public sets: under any settings, beside the peers, and after a search."""

import json
import tempfile
import time
import timeit
from pathlib import Path

import corpora
import harness
import numpy as np
import tensorflow as tf
from harness import BERT, MINILM, Arguments, header, resumed, row
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cnntrans_tf as ct
from cnntrans_tf.backbone.checkpoint import find_checkpoint
from cnntrans_tf.data import Examples

RIVALS = {
    "tf-idf": "TF-IDF and logistic regression",
    "frozen": "frozen embedding and logistic regression",
    "auto": "cnntrans",
    "setfit": "SetFit",
    "fine-tuning": "full fine-tuning",
    "budget": "cnntrans, given the shorter of those two times",
}
# In this order, a search with an empty cache pays for its own race between backbones.
SEARCHES = {
    "train": {},
    "search": {},
    "train-auto": {"backbone": "auto"},
    "train-minilm": {"backbone": MINILM},
    "search-minilm": {"backbone": MINILM},
    "search-minilm-random": {"backbone": MINILM, "tuner": "random"},
}


def sets(arguments: Arguments) -> None:
    """The default head on each of --sets, with the estimator's --settings."""
    header("set", "accuracy", "left-out", "calibration error", "backbone", "layers")
    settings = {"backbone": arguments.backbone or BERT, "metric": "accuracy", **arguments.settings}
    means = []
    for name in arguments.sets or ["sst5", "sst2", "trec6", "banking77", "mrpc", "cola"]:
        whole, test = corpora.train_and_test(arguments.data, name)
        scores = []
        for seed in range(arguments.seeds):
            train = corpora.sample(whole, arguments.rows, seed=seed) if arguments.rows else whole
            classifier = ct.TextClassifier(seed=seed, **settings).fit(train, test_data=test)
            own = classifier.scores_["test"]
            left_out = classifier.scores_["validation"]
            scores.append([own["accuracy"], left_out["accuracy"], own["calibration_error"]])
        means.append(100 * np.mean(scores, axis=0))
        backbone = classifier.backbone_
        row(name, *means[-1], Path(backbone.checkpoint.name).name, backbone.shape[0])
    row("mean", *np.mean(means, axis=0), "", "")


def fit_rival(
    method: str, train: Examples, test: Examples, arguments: Arguments, earlier: dict
) -> tuple:
    """The predictions for `test`, the seconds of fitting, and the milliseconds for one text."""
    if method in ("setfit", "fine-tuning"):
        job = {
            "method": method,
            "backbone": str(find_checkpoint(arguments.backbone).folder),
            "steps": arguments.setfit_steps,
            "epochs": arguments.epochs,
            "train": [train.texts, train.labels.tolist()],
            "test": test.texts,
        }
        return harness.train_peer(arguments.peer_python, job)
    with tempfile.TemporaryDirectory() as cache:
        settings = {"backbone": arguments.backbone, "cache": cache}
        started = time.perf_counter()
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
            model = ct.TextClassifier(budget=budget, **settings).fit(train)
            predict = model.predict
        seconds = time.perf_counter() - started
        labels = predict(test.texts)
        if method == "frozen":
            return labels, seconds, None  # It has no way of serving of its own.
        if method != "tf-idf":
            export = tf.saved_model.load(str(model.export(Path(cache, "serving"))))

            def predict(texts):
                return export.signatures["serving_default"](text=tf.constant(texts))

        times = [timeit.timeit(lambda t=text: predict([t]), number=1) for text in test.texts[:100]]
        return labels, seconds, 1000 * np.median(times)


def score_rival(method: str, train: Examples, test: Examples, *others) -> dict[str, float]:
    labels, seconds, milliseconds = fit_rival(method, train, test, *others)
    accuracy = 100 * np.mean(np.array(labels, object) == test.labels)
    return {"accuracy": accuracy, "seconds": seconds, "milliseconds": milliseconds}


def rivals(arguments: Arguments) -> None:
    """Beside TF-IDF, a frozen embedding, SetFit and full fine-tuning, on the same 1,000 rows.

    Times run from raw texts to a fitted model, without imports, loading the backbone or scoring.
    """
    arguments.backbone = arguments.backbone or MINILM
    with tempfile.TemporaryDirectory() as cache:  # Loads the backbone and the libraries.
        warm = corpora.sample(corpora.split(arguments.data, "sst2", "train"), 60)
        ct.TextClassifier(backbone=arguments.backbone, cache=cache).fit(warm)
    results = {name: {} for name in arguments.sets or ["trec6", "sst2", "banking77"]}
    for name, own in results.items():
        train, test = (
            corpora.sample(corpora.split(arguments.data, name, part), 1000)
            for part in ("train", "test")
        )
        for method in RIVALS:
            path = arguments.out / "rivals" / f"{name}-{method}.json"
            own[method] = resumed(path, score_rival, method, train, test, arguments, own)
    header("", *results, "mean", "seconds to train", "ms for one text")
    for method, title in RIVALS.items():
        scores = [own[method]["accuracy"] for own in results.values()]
        costs = [[own[method]["seconds"], own[method]["milliseconds"]] for own in results.values()]
        row(title, *scores, np.mean(scores), *np.array(costs, float).mean(axis=0))


def score_search(arguments: Arguments, name: str, method: str, out: Path) -> dict[str, float]:
    whole, test = corpora.train_and_test(arguments.data, name)
    train = corpora.sample(whole, 1000)
    settings = {**SEARCHES[method], "metric": "accuracy"}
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


def search(arguments: Arguments) -> None:
    """What a search gains over `train`, from 1,000 rows."""
    names = arguments.sets or ["sst2", "trec6", "banking77", "rte"]
    header("method", *names, "mean", "notes")
    for method in arguments.methods or SEARCHES:
        rows = []
        for name in names:
            out = arguments.out / "search" / f"{method}-{name}"
            rows.append(
                resumed(out.with_suffix(".json"), score_search, arguments, name, method, out)
            )
        columns = {key: [each[key] for each in rows] for key in rows[0]}
        scores = columns.pop("accuracy")
        notes = (f"{key} {min(each):.3g} to {max(each):.3g}" for key, each in columns.items())
        row(method, *scores, np.mean(scores), "; ".join(notes))


def several_labels(arguments: Arguments) -> None:
    """GoEmotions on MiniLM, beside one-vs-rest logistic regression."""
    train = corpora.sample(corpora.split(arguments.data, "go_emotions", "train"), 3000)
    test = corpora.sample(corpora.split(arguments.data, "go_emotions", "test"), 1000)
    classifier = ct.TextClassifier(backbone=MINILM).fit(train, test_data=test)
    print(f"GoEmotions, {len(train)} and {len(test)} rows, micro-F1:")
    print(f"  auto: {100 * classifier.scores_['test']['micro_f1']:.1f}")

    rows = ct.extract(train, backbone=MINILM)
    parts = [*rows.split(0.15), ct.extract(test, backbone=MINILM, classes=rows.classes)]
    tried = []
    for name in ("cls", "mean"):
        scaler = StandardScaler().fit(parts[0].to_numpy(name)[:, -1])
        x, held, new = (scaler.transform(part.to_numpy(name)[:, -1]) for part in parts)
        for c in (0.003, 0.01, 0.1):
            model = OneVsRestClassifier(LogisticRegression(C=c, max_iter=300)).fit(
                x, parts[0].targets
            )
            chances = [model.predict_proba(values) for values in (held, new)]
            for threshold in (0.5, 0.3, 0.25, 0.2, 0.15):
                pairs = zip(parts[1:], chances, strict=True)
                tried.append(
                    [f1_score(part.targets, p >= threshold, average="micro") for part, p in pairs]
                )
    print(f"  one-vs-rest logistic regression, tuned on held-out rows: {100 * max(tried)[1]:.1f}")


def long_texts(arguments: Arguments) -> None:
    """Truncation and windows on long IMDB reviews, with MiniLM."""

    def long(part, rows):
        examples = corpora.split(arguments.data, "imdb", part)
        words = np.array([len(text.split()) for text in examples.texts])
        return corpora.sample(examples.take(np.flatnonzero(words > 450).tolist()), rows)

    train = long("train", 200)
    test = long("test", 200)
    print(f"IMDB, {len(train)} and {len(test)} reviews of over 450 words, accuracy:")
    for way in ("truncate", "windows"):
        classifier = ct.TextClassifier(backbone=MINILM, long_texts=way)
        score = classifier.fit(train, test_data=test).scores_["test"]
        low, high = score["accuracy_interval"]
        print(f"  {way}: {score['accuracy']:.1%} ({low:.1%} to {high:.1%})", flush=True)


if __name__ == "__main__":
    parser = harness.parser(__doc__, backbone=None)
    parser.add_argument("--sets", nargs="+")
    parser.add_argument("--rows", type=int, help="a sample to train on, in place of all")
    parser.add_argument("--seeds", type=int, default=1, help="samples to average over")
    parser.add_argument("--settings", type=json.loads, default={}, help='such as {"layers": 6}')
    parser.add_argument("--peer-python", help="has torch, transformers and setfit")
    parser.add_argument("--setfit-steps", type=int, default=120, help="of 16 pairs each")
    parser.add_argument("--epochs", type=int, default=4, help="of full fine-tuning")
    parser.add_argument("--methods", nargs="+", choices=SEARCHES, help="for `search`")
    parser.add_argument("--budget", default="10m", help="of each search")
    harness.run(parser, sets, rivals, search, several_labels, long_texts)
