"""The heads that are solved in closed form, and `auto`, which blends them."""

import dataclasses

import cnntrans_tf as ct
from cnntrans_tf.catalogue.cost import Workload
from cnntrans_tf.catalogue.entry import HeadEntry, for_tuning
from cnntrans_tf.catalogue.token_heads import TOKENS
from cnntrans_tf.recipe import Recipe

MAX_LANDMARKS = 8704
KERNEL_TUNING_ROWS = 2000


def _kernel_cost(recipe: Recipe, work: Workload) -> float:
    rows, sizes = work.train_rows, work.architecture
    landmarks = min(rows, MAX_LANDMARKS)
    width = min(2 * sizes.num_layers * sizes.hidden_dim, ct.heads.kernel.MAX_WIDTH)
    return rows * landmarks * (width + landmarks) + 30 * min(rows, KERNEL_TUNING_ROWS) ** 3


KERNEL = HeadEntry(
    "kernel",
    "cnntrans_tf.heads:Kernel",
    Recipe(),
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
AUTO = dataclasses.replace(
    KERNEL,
    name="auto",
    # How it fine-tunes, if it does. The backbone's rate waits until the depth is known.
    default=for_tuning(TOKENS.default, 0).updated({"backbone_learning_rate": None}),
    trainer="cnntrans_tf.training.auto.trainer:AutoTrainer",
)
