"""Bayesian Hyperband, stock Hyperband and random search, each for the same time.

Each search's best trial is scored on other rows of the training split. A run resumes from --out.
"""

import json
from pathlib import Path

import corpora
import numpy as np

import cnntrans_tf as ct
from cnntrans_tf.search.config import TUNERS
from cnntrans_tf.storage.atomic import write_json


def main() -> None:
    parser = corpora.parser(__doc__)
    parser.add_argument("--set", default="trec6")
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--space", default="stack")
    parser.add_argument("--budget", default="100s")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--out", type=Path, default=Path("runs/tuners"))
    arguments = parser.parse_args()
    examples = corpora.split(arguments.data, arguments.set, "train")
    ct.extract(examples, backbone=arguments.backbone)
    results = {tuner: [] for tuner in TUNERS}
    for seed in range(arguments.seeds):
        unseen = corpora.sample(examples, 3000, arguments.rows, seed)
        # In turns, so that a machine whose speed drifts favours none.
        for tuner in np.roll(TUNERS, seed).tolist():
            path = arguments.out / f"{tuner}-{seed}.json"
            if not path.exists():
                result = ct.search.run(
                    corpora.sample(examples, arguments.rows, seed=seed),
                    out=path.with_suffix(""),
                    budget=arguments.budget,
                    space=arguments.space,
                    tuner=tuner,
                    # The baseline plays no part here, so it gets no time.
                    baseline=ct.TextClassifier("softmax", options={"steps": 1}),
                    backbone=arguments.backbone,
                    seed=seed,
                )
                scores = result.finalist.predict_proba(unseen)
                truth = unseen.labels[:, None] == result.finalist.classes_
                summary = result.summary
                row = {
                    "accuracy": 100 * truth[np.arange(len(truth)), scores.argmax(axis=1)].mean(),
                    "brier": np.square(scores - truth).sum(axis=1).mean(),
                    "trials": summary["trials"],
                    "share": summary["seconds"] / summary["budget"],
                }
                write_json(path, row)
            results[tuner].append(json.loads(path.read_text()))

    print(f"{arguments.backbone} on {corpora.hardware()}\n")
    print("| tuner | accuracy for each seed | mean | Brier | trials | time over budget |")
    print("|---|---|--:|--:|--:|--:|")
    for tuner, rows in results.items():
        accuracy, brier, trials, share = ([row[key] for row in rows] for key in rows[0])
        each = ", ".join(f"{value:.1f}" for value in accuracy)
        means = f"{np.mean(accuracy):.1f} | {np.mean(brier):.3f} | {np.mean(trials):.0f}"
        print(f"| `{tuner}` | {each} | {means} | {min(share):.2f} to {max(share):.2f} |")


if __name__ == "__main__":
    main()
