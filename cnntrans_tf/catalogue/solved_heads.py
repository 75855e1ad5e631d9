"""The heads that are solved in closed form, and `auto`, which blends them."""

import dataclasses

from cnntrans_tf.backbone.feature_names import MAX_WIDTH, default_merge
from cnntrans_tf.catalogue.dimensions import COUNT, Dimension, between, one_of
from cnntrans_tf.catalogue.entry import HeadEntry, Workload, for_tuning
from cnntrans_tf.catalogue.token_heads import TOKENS
from cnntrans_tf.recipe import Recipe

MAX_LANDMARKS = 8704
KERNEL_TUNING_ROWS = 2000
MIN_RANK = 128


def _kernel_cost(recipe: Recipe, work: Workload) -> float:
    rows = work.train_rows
    sizes = work.architecture
    landmarks = min(rows, MAX_LANDMARKS)
    width = min(2 * sizes.num_layers * sizes.hidden_dim, MAX_WIDTH)
    return rows * landmarks * (width + landmarks) + 30 * min(rows, KERNEL_TUNING_ROWS) ** 3


def _kernel_space(num_layers: int, hidden_dim: int) -> list[Dimension]:
    merge = default_merge(num_layers, hidden_dim)
    poolings = ("cls,mean", "mean", "cls")
    return [
        Dimension("kernel/poolings", one_of([*poolings, "cls,mean,max", "mean,max"]), poolings),
        Dimension("kernel/merge", COUNT, (merge, 2 * merge)),
        Dimension("kernel/spread", between(float, 0, 10), (1.0, 0.3, 3.0)),
        Dimension("kernel/rank", COUNT, (max(MIN_RANK, hidden_dim // 3), max(512, hidden_dim))),
    ]


KERNEL = HeadEntry(
    "kernel",
    "cnntrans_tf.heads:Kernel",
    Recipe(),
    dimensions=_kernel_space,
    cost=_kernel_cost,
    trainer="cnntrans_tf.training.closed_form.kernel_trainer:KernelTrainer",
    tuning=None,
)
NGRAMS = HeadEntry(
    "ngrams",
    "cnntrans_tf.heads:NGrams",
    Recipe(),
    trainer="cnntrans_tf.training.closed_form.ngram_trainer:NGramTrainer",
    tuning=None,
)
CENTROIDS = HeadEntry(
    "centroids",
    "cnntrans_tf.heads:Centroids",
    Recipe(),
    trainer="cnntrans_tf.training.closed_form.centroid_trainer:CentroidTrainer",
    tuning=None,
)
AUTO = dataclasses.replace(
    KERNEL,
    name="auto",
    # How it fine-tunes, if it does. The backbone's rate waits until the depth is known.
    default=for_tuning(TOKENS.default, 0).updated({"backbone_learning_rate": None}),
    trainer="cnntrans_tf.ensemble.auto:AutoTrainer",
)
