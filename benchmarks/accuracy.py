"""Test accuracy with default settings over three seeds, beside a tuned logistic regression."""

import corpora
import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cnntrans_tf as ct


def logistic(train: ct.Features, validation: ct.Features, test: ct.Features) -> float:
    """On the last [CLS], with the strength and the scaling chosen on the validation rows."""
    x, held, new = (part.to_numpy()[:, -1] for part in (train, validation, test))
    models = [
        make_pipeline(scaler, LogisticRegression(C=c, max_iter=1000)).fit(x, train.labels)
        for scaler in (StandardScaler(), StandardScaler(with_std=False))
        for c in np.logspace(-3, 1, 9)
    ]
    best = max(models, key=lambda model: model.score(held, validation.labels))
    return best.score(new, test.labels)


def main() -> None:
    parser = corpora.parser(__doc__)
    parser.add_argument("--sets", nargs="+", default=["trec6", "sst5"])
    parser.add_argument("--heads", nargs="+", default=["logistic", "softmax", "cnn-trans-enc"])
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    print("| set | head | each seed | mean |\n|---|---|---|--:|")
    for name in arguments.sets:
        # As `cnntrans train train.tsv.gz --test test.tsv.gz`: a tenth of the rows validates.
        train, test = (corpora.split(arguments.data, name, part) for part in ("train", "test"))
        for head in arguments.heads:
            scores = []
            for seed in range(arguments.seeds):
                if head == "logistic":
                    rows = ct.extract(train, backbone=arguments.backbone)
                    new = ct.extract(test, backbone=arguments.backbone, classes=rows.classes)
                    scores.append(100 * logistic(*rows.split(0.1, seed), new))
                else:
                    classifier = ct.TextClassifier(
                        head, arguments.backbone, metric="accuracy", seed=seed
                    )
                    classifier.fit(train, test_data=test)
                    scores.append(100 * classifier.scores_["test"]["accuracy"])
            each = ", ".join(f"{score:.1f}" for score in scores)
            print(f"| {name} | {head} | {each} | {np.mean(scores):.2f} |", flush=True)


if __name__ == "__main__":
    main()
