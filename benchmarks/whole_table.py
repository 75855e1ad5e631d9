"""Scores and ratings as labels, and other columns beside the text."""

import logging

import corpora
import harness
import numpy as np
import scipy.stats
from harness import MINILM, Arguments, header, row
from sklearn.linear_model import RidgeCV

import cnntrans_tf as ct
from cnntrans_tf.data import Examples, read_examples

FEELINGS = ("very_negative", "negative", "neutral", "positive", "very_positive")
COLUMNS = ("age", "helpful_votes", "department")


def splits(arguments: Arguments, name: str, **columns: object) -> tuple[Examples, Examples]:
    """With --validation, the last 2,000 training rows stand in for the test split."""
    train, test = (
        read_examples(arguments.data / name / f"{part}.tsv.gz", ct.Columns(**columns))
        for part in ("train", "test")
    )
    if arguments.validation:
        train, test = corpora.sample(train, len(train), 2000), corpora.sample(train, 2000)
    return train, corpora.sample(test, 2500)


def embeddings(arguments: Arguments, texts: list[str]) -> np.ndarray:
    pooled = ct.extract(texts, backbone=arguments.backbone, features=["mean"]).read("mean")[:, -1]
    return pooled / np.linalg.norm(pooled, axis=1, keepdims=True)


def usual_way(arguments: Arguments, train: Examples, test: Examples) -> np.ndarray:
    """The cosine for pairs, and otherwise ridge on the embedding."""
    first = embeddings(arguments, test.texts)
    if test.pairs:
        return np.sum(first * embeddings(arguments, test.pairs), axis=1)
    ridge = RidgeCV(np.logspace(-2, 2, 9)).fit(embeddings(arguments, train.texts), train.labels)
    return ridge.predict(first)


def scores(arguments: Arguments) -> None:
    """Regression on 1,500 rows."""
    header("set", "score", "the usual way", "ours", "inside the 90% interval")
    for name, metric in {"emobank": "pearson", "stsb": "spearman"}.items():
        whole, test = splits(arguments, name)
        correlation = getattr(scipy.stats, f"{metric}r")
        figures = []
        for seed in range(arguments.seeds):
            train = corpora.sample(whole, 1500, seed=seed)
            regressor = ct.TextRegressor(backbone=arguments.backbone)
            ours = regressor.fit(train, test_data=test).scores_["test"]
            usual = correlation(usual_way(arguments, train, test), test.labels)[0]
            figures.append([usual, ours[metric], ours["interval_coverage"]])
        row(name, metric, *np.mean(figures, axis=0).tolist(), digits=3)


def all_pairs(arguments: Arguments) -> None:
    """All of stsb, with the backbone chosen."""
    train, test = splits(arguments, "stsb")
    regressor = ct.TextRegressor().fit(train, test_data=test)
    header("backbone", "Spearman", "inside the 90% interval")
    ours = regressor.scores_["test"]
    name = regressor.backbone_.checkpoint.short_address
    row(name, ours["spearman"], ours["interval_coverage"], digits=3)


def ratings(arguments: Arguments) -> None:
    """The mean error in steps, from 1,000 rows."""
    header("set", "as plain classes", "--task ordinal")
    for name, label, order in [("sst5", "label", FEELINGS), ("clothing", "rating", "12345")]:
        whole, test = splits(arguments, name, label=label)
        truth = [[*order].index(str(each)) for each in test.labels]
        errors = []
        for seed in range(arguments.seeds):
            for given in (None, [*order]):
                classifier = ct.TextClassifier(backbone=arguments.backbone, order=given)
                classifier.fit(corpora.sample(whole, 1000, seed=seed), test_data=test)
                steps = [[*order].index(str(each)) for each in classifier.predict(test.texts)]
                errors.append(np.abs(np.subtract(steps, truth)).mean())
        row(name, *np.reshape(errors, (-1, 2)).mean(axis=0).tolist(), digits=3)


def columns(arguments: Arguments) -> None:
    """Whether the writer of a clothing review recommends the item, from 1,000 rows."""
    header("--extra", "accuracy")
    for extra in (None, (*COLUMNS, "rating"), COLUMNS):
        whole, test = splits(arguments, "clothing", label="label", extra=extra)
        accuracies = []
        for seed in range(arguments.seeds):
            classifier = ct.TextClassifier(backbone=arguments.backbone, metric="accuracy")
            classifier.fit(corpora.sample(whole, 1000, seed=seed), test_data=test)
            accuracies.append(100 * classifier.scores_["test"]["accuracy"])
        row(", ".join(extra or ["none"]), float(np.mean(accuracies)))


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    parser = harness.parser(__doc__, backbone=MINILM)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--validation", action="store_true", help="for choosing: no test rows")
    harness.run(parser, scores, all_pairs, ratings, columns)
