"""Finding wrong labels on TREC, several labels on GoEmotions, and long reviews from IMDB."""

import dataclasses

import corpora
import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import StandardScaler

import cnntrans_tf as ct
from cnntrans_tf.reports.diagnosis import Predicted, suspects


def wrong_labels(arguments) -> None:
    examples, random = corpora.split(arguments.data, "trec6", "train"), np.random.default_rng(0)
    classes, labels = np.unique(examples.labels, return_inverse=True)
    changed = random.choice(len(labels), round(0.05 * len(labels)), replace=False)
    labels[changed] = (labels[changed] + random.integers(1, len(classes), len(changed))) % len(
        classes
    )
    examples = dataclasses.replace(examples, labels=classes[labels], lines=np.arange(len(labels)))
    held = ct.training.train_head(
        "auto", None, ct.extract(examples, backbone=arguments.backbone)
    ).held_out
    found = suspects(Predicted(examples, held.probabilities), classes, ct.metrics.Decision())
    share = np.isin([row["line"] for row in found[: len(changed)]], changed).sum() / len(changed)
    print(f"TREC: {share:.1%} of the first {len(changed)} suspects are the changed rows.")


def several_labels(arguments) -> None:
    train = corpora.sample(
        corpora.split(arguments.data, "go_emotions", "train"), arguments.emotion_rows
    )
    test = corpora.sample(
        corpora.split(arguments.data, "go_emotions", "test"), arguments.emotion_rows // 3
    )
    classifier = ct.TextClassifier(backbone=arguments.backbone).fit(train, test_data=test)
    print(f"GoEmotions, {len(train)} and {len(test)} rows, micro-F1:")
    print(f"  auto: {100 * classifier.scores_['test']['micro_f1']:.1f}")

    rows = ct.extract(train, backbone=arguments.backbone)
    parts = [*rows.split(0.15), ct.extract(test, backbone=arguments.backbone, classes=rows.classes)]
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


def long_texts(arguments) -> None:
    def long(part, rows):
        examples = corpora.split(arguments.data, "imdb", part)
        words = np.array([len(text.split()) for text in examples.texts])
        return corpora.sample(examples.take(np.flatnonzero(words > 450).tolist()), rows)

    train, test = long("train", arguments.review_rows), long("test", arguments.review_rows)
    print(f"IMDB, {len(train)} and {len(test)} reviews of over 450 words, accuracy:")
    for way in ("truncate", "windows"):
        classifier = ct.TextClassifier(backbone=arguments.backbone, long_texts=way)
        score = classifier.fit(train, test_data=test).scores_["test"]
        low, high = score["accuracy_interval"]
        print(f"  {way}: {score['accuracy']:.1%} ({low:.1%} to {high:.1%})", flush=True)


def main() -> None:
    tasks = {task.__name__: task for task in (wrong_labels, several_labels, long_texts)}
    parser = corpora.parser(__doc__)
    parser.add_argument("--tasks", nargs="+", choices=tasks, default=tasks)
    parser.add_argument("--emotion-rows", type=int, default=6000)
    parser.add_argument("--review-rows", type=int, default=200)
    arguments = parser.parse_args()
    for name in arguments.tasks:
        tasks[name](arguments)


if __name__ == "__main__":
    main()
