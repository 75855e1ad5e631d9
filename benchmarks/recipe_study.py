"""Training settings for CNN-Trans-Enc, judged within the training split. No test row is read."""

from typing import Any

import corpora
import numpy as np

import cnntrans_tf as ct
from cnntrans_tf.catalogue import find_head
from cnntrans_tf.heads.inputs import predict

FIT_ROWS, SCORE_ROWS = 2000, 3000
START = ct.Recipe(
    epochs=5,
    learning_rate=3e-4,
    cnn_learning_rate=1e-4,
    beta_2=0.98,
    epsilon=1e-9,
    head_options={
        "input_dropout": 0.0,
        "dropout": 0.0,
        "feed_forward_ratio": 1.0,
        "initialization": "xavier",
    },
)
_CALMER = {"averaging": 0.25, "input_dropout": 0.3}
_BASE = {**_CALMER, "initialization": "identity", "feed_forward_ratio": 0.25}
VARIANTS: dict[str, dict[str, Any]] = {
    "A: Xavier's start, standardised input": {},
    "B: A with weight averaging and input dropout 0.3": _CALMER,
    "B with weight decay 20": {**_CALMER, "weight_decay": 20},
    "C: B with the identity start, and a quarter of the feed-forward": _BASE,
    "C with the full feed-forward (the default)": {**_BASE, "feed_forward_ratio": 1},
    "C with batch 64": {**_BASE, "batch_size": 64},
    "C with label smoothing 0.1": {**_BASE, "label_smoothing": 0.1},
    "C with weight decay 20": {**_BASE, "weight_decay": 20},
    "C with input dropout 0.5": {**_BASE, "input_dropout": 0.5},
    "C without standardisation": {**_BASE, "standardize": False},
    "C without weight averaging": {**_BASE, "averaging": 0},
}


def trial(features: ct.Features, head: str, recipe: ct.Recipe) -> str:
    """Accuracy and Brier score on rows that neither trained nor stopped the head."""
    rest, fitted = features.split(FIT_ROWS / len(features), seed=0)
    scored = rest.take(np.random.default_rng(0).permutation(len(rest))[:SCORE_ROWS])
    result = ct.training.train_head(find_head(head), recipe, fitted, progress=False)
    probabilities = predict(result.head, scored)
    accuracy = np.mean(probabilities.argmax(1) == scored.labels)
    errors = probabilities - np.eye(features.spec.num_classes)[scored.labels]
    return f"{100 * accuracy:.1f} | {np.square(errors).sum(1).mean():.3f}"


def main() -> None:
    parser = corpora.parser(__doc__)
    parser.add_argument("--sets", nargs="+", default=["trec6", "sst5"])
    arguments = parser.parse_args()
    sets = [
        ct.extract(corpora.split(arguments.data, name, "train"), backbone=arguments.backbone)
        for name in arguments.sets
    ]
    print("| settings |", *(f"{name} accuracy | Brier |" for name in arguments.sets))
    print("|---|" + "--:|--:|" * len(sets))
    runs = {name: ("cnn-trans-enc", START.updated(options)) for name, options in VARIANTS.items()}
    for head in ("softmax", "kim-cnn", "cnn-cls"):
        runs[f"`{head}`, with its defaults"] = (head, find_head(head).default)
    for name, (head, recipe) in runs.items():
        print(f"| {name} |", *(f"{trial(rows, head, recipe)} |" for rows in sets), flush=True)


if __name__ == "__main__":
    main()
