"""Accuracy on public sets: under any settings, beside the peers, and after a search."""

import json
import tempfile
import time
import timeit
from collections.abc import Callable, Sequence
from pathlib import Path

import corpora
import harness
import numpy as np
from harness import BERT, MINILM, Arguments, header, resumed, row
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cnntrans_tf as ct
from cnntrans_tf.data import Examples

Predict = Callable[[Sequence[str]], object]

RIVALS = {
    "tf-idf": "TF-IDF and logistic regression",
    "frozen": "frozen embedding and logistic regression",
    "auto": "cnntrans",
    "setfit": "SetFit",
    "fine-tuning": "full fine-tuning",
    "budget": "cnntrans, given fine-tuning's time",
}
# They share a cache, so a search finds the features that `train` made.
SEARCHES = {
    "train-bert": {"backbone": BERT},
    "train": {},
    "search": {},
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


def fit_tf_idf(train: Examples) -> Predict:
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    model = make_pipeline(words, LogisticRegression(C=20, max_iter=500))
    return model.fit(train.texts, train.labels).predict


def fit_frozen(train: Examples, **settings) -> Predict:
    def embed(texts):
        return ct.extract(texts, **settings).to_numpy("mean")[:, -1]

    model = make_pipeline(StandardScaler(), LogisticRegression(C=0.03, max_iter=500))
    model.fit(embed(train.texts), train.labels)
    return lambda texts: model.predict(embed(texts))


def milliseconds_for_one(predict: Predict, test: Examples) -> float:
    times = [timeit.timeit(lambda t=text: predict([t]), number=1) for text in test.texts[:100]]
    return 1000 * np.median(times)


def rival_result(labels, seconds: float, milliseconds: float | None, test: Examples) -> dict:
    accuracy = 100 * np.mean(np.array(labels, object) == test.labels)
    return {"accuracy": accuracy, "seconds": seconds, "milliseconds": milliseconds}


def score_ours(train: Examples, test: Examples, backbone: str, budget: float | None) -> dict:
    with tempfile.TemporaryDirectory() as cache:
        started = time.perf_counter()
        classifier = ct.TextClassifier(backbone=backbone, budget=budget, cache=cache).fit(train)
        seconds = time.perf_counter() - started
        export = ct.Predictor(classifier.export(Path(cache, "serving"), format="onnx"))
        milliseconds = milliseconds_for_one(export.predict, test)
        result = rival_result(classifier.predict(test.texts), seconds, milliseconds, test)
    return result | {"backbone": classifier.backbone_.checkpoint.name}


def score_baseline(method: str, train: Examples, test: Examples, backbone: str) -> dict:
    with tempfile.TemporaryDirectory() as cache:
        started = time.perf_counter()
        if method == "tf-idf":
            predict = fit_tf_idf(train)
        else:
            predict = fit_frozen(train, backbone=backbone, cache=cache)
        seconds = time.perf_counter() - started
        # The frozen embedding has no way of serving of its own.
        milliseconds = milliseconds_for_one(predict, test) if method == "tf-idf" else None
        return rival_result(predict(test.texts), seconds, milliseconds, test)


def score_peer(method: str, train: Examples, test: Examples, backbone: str, python: str) -> dict:
    return rival_result(*harness.train_peer(python, method, backbone, train, test), test)


def rivals_on(name: str, arguments: Arguments) -> dict[str, dict]:
    whole, test = corpora.train_and_test(arguments.data, name)
    train = corpora.sample(whole, arguments.rows or 400)
    results = {}

    def measure(method, score, *given):
        results[method] = resumed(arguments.out / "rivals" / f"{name}-{method}.json", score, *given)

    measure("auto", score_ours, train, test, arguments.backbone or "auto", None)
    backbone = results["auto"]["backbone"]
    for method in ("tf-idf", "frozen"):
        measure(method, score_baseline, method, train, test, backbone)
    measure("fine-tuning", score_peer, "fine-tuning", train, test, backbone, arguments.peer_python)
    # Our budget starts after extraction, so that time is taken off it.
    budget = results["fine-tuning"]["seconds"] - results["frozen"]["seconds"]
    measure("budget", score_ours, train, test, backbone, max(1, budget))
    measure("setfit", score_peer, "setfit", train, test, backbone, arguments.peer_python)
    return results


def rivals(arguments: Arguments) -> None:
    """Beside TF-IDF, a frozen embedding, SetFit and full fine-tuning, on the backbone we choose.

    Times run from raw texts to a fitted model, without imports or scoring.
    """
    with tempfile.TemporaryDirectory() as cache:  # Imports the libraries.
        warm = corpora.sample(corpora.split(arguments.data, "sst2", "train"), 60)
        ct.TextClassifier(backbone=MINILM, cache=cache).fit(warm)
    names = arguments.sets or ["trec6", "sst2", "banking77"]
    results = [rivals_on(name, arguments) for name in names]
    header("", *names, "mean", "seconds to train", "ms for one text")
    for method, title in RIVALS.items():
        scores = [own[method]["accuracy"] for own in results]
        costs = [[own[method]["seconds"], own[method]["milliseconds"]] for own in results]
        row(title, *scores, np.mean(scores), *np.array(costs, float).mean(axis=0))
    row("backbone", *(Path(own["auto"]["backbone"]).name for own in results), "", "", "")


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
    parser.add_argument("--methods", nargs="+", choices=SEARCHES, help="for `search`")
    parser.add_argument("--budget", default="10m", help="of each search")
    harness.run(parser, sets, rivals, search, several_labels, long_texts)
