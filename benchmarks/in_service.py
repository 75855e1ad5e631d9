"""Catching off-topic texts, noticing a new intent, and `diff` between equally good models."""

import itertools
import json
import logging
from pathlib import Path

import corpora
import harness
import numpy as np
from harness import MINILM, Arguments, header, row

import cnntrans_tf as ct
from cnntrans_tf.data import Examples
from cnntrans_tf.data.joining import join_examples

ROWS = 1500
# What a model is trained on, and the off-topic texts that it is sent.
STRANGERS = {
    "banking50_oos": [("banking50_oos", "far"), ("banking50_oos", "near")],
    "sst2": [("trec6", "test")],
    "ag_news": [("banking50_oos", "test")],
}


def unanswered(classifier: ct.TextClassifier, rows: Examples) -> float:
    return 100 * float(np.mean(classifier.predict(rows.texts) == classifier.no_answer_))


def cached(arguments: Arguments, rows: Examples) -> Examples:
    """Prediction reads the cache, and never fills it."""
    ct.extract(rows.texts, backbone=arguments.backbone)
    return rows


def scope(arguments: Arguments) -> None:
    """The share of off-topic texts caught at --out-of-scope 0.05, and of ordinary ones given up."""
    header("trained on", "sent", "caught", "given up", "caught by confidence alone")
    for name, strangers in STRANGERS.items():
        train, test = corpora.train_and_test(arguments.data, name)
        test = cached(arguments, corpora.sample(test, 2000))
        figures = []
        for seed in range(arguments.seeds):
            classifier = ct.TextClassifier(backbone=arguments.backbone, out_of_scope=0.05)
            classifier.fit(corpora.sample(train, ROWS, seed=seed))
            floor = np.quantile(classifier.predict_proba(test.texts).max(axis=1), 0.05)
            for other, part in strangers:
                sent = cached(arguments, corpora.split(arguments.data, other, part))
                is_unsure = classifier.predict_proba(sent.texts).max(axis=1) < floor
                given_up = unanswered(classifier, test)
                figures.append([unanswered(classifier, sent), given_up, 100 * is_unsure.mean()])
        means = np.reshape(figures, (arguments.seeds, -1, 3)).mean(axis=0)
        for stranger, own in zip(strangers, means, strict=True):
            row(name, " ".join(stranger), *own.tolist())


def student(arguments: Arguments) -> None:
    """The same for a student, which is taught on the training texts and 3,000 more."""
    header("trained on", "sent", "caught", "given up")
    name = "banking50_oos"
    train, test = corpora.train_and_test(arguments.data, name)
    teacher = ct.TextClassifier(backbone=arguments.backbone, out_of_scope=0.05)
    small = teacher.fit(corpora.sample(train, ROWS)).distill(corpora.sample(train, 3 * ROWS).texts)
    for other, part in STRANGERS[name]:
        sent = corpora.split(arguments.data, other, part)
        row(name, part, unanswered(small, sent), unanswered(small, test))


def unknown(arguments: Arguments) -> None:
    """--unknown-label beside an ordinary class, by accuracy where a third of rows are off-topic."""
    header("off-topic rows", "as a class", "--unknown-label")
    train, test = corpora.train_and_test(arguments.data, "banking50_oos")
    parts = [corpora.split(arguments.data, "banking50_oos", part) for part in ("near", "far")]
    others = join_examples(*parts)
    for count in (20, 100, 400):
        figures = []
        for seed in range(arguments.seeds):
            known = corpora.sample(others, count, seed=seed)
            rows = join_examples(corpora.sample(train, ROWS, seed=seed), known)
            scored = cached(arguments, join_examples(test, corpora.sample(others, 1000, 400, seed)))
            for label in (None, "oos"):
                classifier = ct.TextClassifier(backbone=arguments.backbone, unknown_label=label)
                figures.append(100 * classifier.fit(rows).evaluate(scored)["accuracy"])
        row(count, *np.reshape(figures, (-1, 2)).mean(axis=0).tolist())


def drift(arguments: Arguments) -> None:
    """Alarms on 1,000 unseen texts of the training split, with a new intent in 50 and without."""
    header("set", "false alarms", "new intent found", "and it leads one of three groups")
    for name in arguments.sets:
        whole = cached(
            arguments, corpora.sample(corpora.split(arguments.data, name, "train"), 6000)
        )
        names, counts = np.unique(whole.labels, return_counts=True)
        alarms = []
        found = []
        for seed in range(arguments.seeds):
            random = np.random.default_rng(seed)
            new = random.choice(names[counts >= 50], 8, replace=False)
            known = whole.take(np.flatnonzero(~np.isin(whole.labels, new)))
            classifier = ct.TextClassifier(backbone=arguments.backbone)
            classifier.fit(corpora.sample(known, ROWS, seed=seed))
            rest = corpora.sample(known, len(known), ROWS, seed)
            for intent in new:
                usual = corpora.sample(rest, 1000, seed=random.integers(2**31)).texts
                novel = corpora.sample(whole.take(np.flatnonzero(whole.labels == intent)), 50).texts
                alarms.append(classifier.drift(usual).drifted)
                out = arguments.out / "groups.jsonl"
                is_found = classifier.drift(usual[:950] + novel, out, overwrite=True).drifted
                found.append([is_found, is_found and leads_a_group(out, set(novel))])
        row(name, 100 * float(np.mean(alarms)), *(100 * np.mean(found, axis=0)).tolist())


def leads_a_group(file: Path, novel: set[str]) -> bool:
    """Whether they are over half of one of the first three."""
    rows = [json.loads(line) for line in file.read_text().splitlines()]
    groups = [[each["text"] in novel for each in rows if each["new_group"] == n] for n in (1, 2, 3)]
    return any(2 * sum(group) > len(group) for group in groups)


def diff(arguments: Arguments) -> None:
    """How often `diff` fails between models of equally many rows, and with a quarter of them."""
    header("set", "pairs", "equal models fail", "the smaller fails")
    for name in arguments.sets:
        train, test = corpora.train_and_test(arguments.data, name)
        test = cached(arguments, corpora.sample(test, 1000))
        train = corpora.sample(train, 6000)

        def fitted(rows: int, seed: int, train: Examples = train) -> ct.TextClassifier:
            sample = corpora.sample(train, rows, seed=seed)
            return ct.TextClassifier("kernel", arguments.backbone).fit(sample)

        models = [fitted(1000, seed) for seed in range(2 * arguments.seeds)]
        small = fitted(250, 0)
        equal = [ct.diff(a, b, test).worse for a, b in itertools.permutations(models, 2)]
        worse = [ct.diff(model, small, test).worse for model in models]
        row(name, len(equal), 100 * float(np.mean(equal)), 100 * float(np.mean(worse)))


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    parser = harness.parser(__doc__, backbone=MINILM)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--sets", nargs="+", default=["banking77", "hwu64"])
    harness.run(parser, scope, student, unknown, drift, diff)
