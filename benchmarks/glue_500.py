"""The second paper's experiment on 500 rows: a searched head beside [CLS] with one dense layer.

Scores are on the tasks' official validation rows, which no search sees. A run resumes from --out.
"""

import json
import logging
from pathlib import Path

import corpora
import numpy as np

import cnntrans_tf as ct
from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.backbone.config import BackboneConfig
from cnntrans_tf.heads.inputs import input_names
from cnntrans_tf.runtime.budget import parse_budget
from cnntrans_tf.runtime.settings import Runtime
from cnntrans_tf.storage.atomic import write_json

# The paper's Table 4: baseline and searched accuracy.
PAPER = {
    "sst2": (83.5, 86.9),
    "cola": (76.1, 76.3),
    "mrpc": (73.3, 75.2),
    "mnli": (46.3, 52.9),
    "rte": (56.6, 60.6),
    "qqp": (73.6, 75.1),
}
# The search holds 15% of its rows out for confirmation, which leaves 500 to train on.
SEARCH_ROWS, VALIDATION_ROWS = 588, 200


def run_task(name, arguments, budget):
    train = corpora.split(arguments.data, name, "train")
    unseen = corpora.sample(corpora.split(arguments.data, name, "validation"), arguments.test_rows)
    tunings = arguments.fine_tune.split(",")
    # `nas-cola` is the paper's baseline: [CLS] and one dense layer.
    baseline = ct.TextClassifier(
        "nas-cola",
        arguments.backbone,
        fine_tune=tunings[-1],
        recipe=arguments.baseline_recipe,
        options={"epochs": 10},
        max_length=128,
        seed=arguments.seed,
    )
    result = ct.search.run(
        corpora.sample(train, SEARCH_ROWS, 0, arguments.seed),
        validation_data=corpora.sample(train, VALIDATION_ROWS, SEARCH_ROWS, arguments.seed),
        out=arguments.out / name,
        budget=budget,
        space="tokens",
        tuner="bayesian-hyperband",
        fine_tune=tunings,
        baseline=baseline,
    )
    finalist = result.finalist or result.baseline
    reads = [name for model in (result.baseline, finalist) for name in input_names(model.head_)]
    ct.extract(unseen, backbone=arguments.backbone, max_length=128, features=reads)
    right = [model.predict(unseen) == unseen.labels for model in (result.baseline, finalist)]
    summary = result.summary
    return {
        "rows": len(unseen),
        "baseline": 100 * right[0].mean(),
        "finalist": 100 * right[1].mean(),
        "interval": [100 * end for end in ct.metrics.paired_interval([right[1] - 1.0 * right[0]])],
        "confirmed": not summary["best"]["is_baseline"],
        "options": summary["leaderboard"][0]["options"] if result.finalist else None,
        **{key: summary[key] for key in ("trials", "budget", "seconds")},
    }


def main() -> None:
    parser = corpora.parser(__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/glue"))
    parser.add_argument("--budget", default="2h", help="for all six, shared out by text length")
    parser.add_argument("--fine-tune", default="0,2,all", help="the baseline takes the last")
    parser.add_argument("--baseline-recipe", default="paper")
    parser.add_argument("--test-rows", type=int, default=1000)
    parser.add_argument("--tasks", nargs="+", default=list(PAPER), choices=PAPER)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("cnntrans_tf").setLevel(logging.INFO)
    backbone = Backbone(BackboneConfig(arguments.backbone, 128), Runtime())
    lengths = {
        name: backbone.engine.count_tokens(
            corpora.sample(corpora.split(arguments.data, name, "train"), 500)
        )
        .clip(max=128)
        .mean()
        + 10  # What a trial costs whatever the length.
        for name in PAPER
    }
    results = {}
    for name in arguments.tasks:
        path = arguments.out / f"{name}.json"
        if not path.exists():
            budget = parse_budget(arguments.budget) * lengths[name] / sum(lengths.values())
            write_json(path, run_task(name, arguments, budget))
        results[name] = json.loads(path.read_text())

    print(f"{arguments.backbone} on {corpora.hardware()}\n")
    print(
        "| task | paper: baseline | searched | ours: baseline | best trial | difference, 95% "
        "interval | saved | trials | minutes, of budget |\n|---|--:|--:|--:|--:|--:|--:|--:|--:|"
    )
    table = []
    for name, row in results.items():
        saved = row["finalist"] if row["confirmed"] else row["baseline"]
        table.append([*PAPER[name], row["baseline"], row["finalist"], saved])
        scores = " | ".join(f"{score:.1f}" for score in table[-1][:4])
        print(
            f"| {name} | {scores} | {row['interval'][0]:+.1f} to {row['interval'][1]:+.1f} | "
            f"{saved:.1f} | {row['trials']} | "
            f"{row['seconds'] / 60:.1f} of {row['budget'] / 60:.1f} |"
        )
    means = [f"{mean:.1f}" for mean in np.mean(table, axis=0)]
    print(f"| mean | {' | '.join(means[:4])} | | {means[4]} | | |")


if __name__ == "__main__":
    main()
