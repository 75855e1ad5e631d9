"""`SearchConfig`: what to search, for how long, and where the winner goes."""

import dataclasses

from cnntrans_tf.errors import check_choice
from cnntrans_tf.model.manifest import check_model_target
from cnntrans_tf.runtime.budget import parse_budget, parse_latency
from cnntrans_tf.runtime.validation import Count, check_fields
from cnntrans_tf.search.space import DEFAULT_SPACE, FineTuneChoices, SpaceLike, read_space
from cnntrans_tf.storage.paths import PathLike

TUNERS = ("bayesian-hyperband", "hyperband", "random")
DEFAULT_TUNER = "random"  # The best in `benchmarks/tuners.py`.


@dataclasses.dataclass(frozen=True)
class SearchConfig:
    """Making one checks it, and loads no TensorFlow.

    Args:
        out: The model folder to write.
        budget: The time after extraction, over all runs of this search: seconds, or such as `20m`.
        space: `stack`, `tokens` or `both`, or the path or the fields of a space file.
        fine_tune: Replaces the space's choices of how many layers to tune, such as `[0, 2]`.
        tuner: `bayesian-hyperband`, `hyperband` or `random`.
        max_trials: Ends the search early.
        restart: Discards an earlier search in the same place, which would otherwise resume.
        max_latency: The most that a model may take for one raw text here, such as `50ms`.
        workers: Processes that run trials. By default one for each GPU, or else just this one. With
            the strategy `multi-worker`, the other machines of `TF_CONFIG` run trials too.
    """

    out: PathLike
    budget: str | float = "20m"
    space: SpaceLike = DEFAULT_SPACE
    fine_tune: FineTuneChoices = None
    tuner: str = DEFAULT_TUNER
    max_trials: Count | None = None
    restart: bool = False
    max_latency: str | float | None = None
    workers: Count | None = None

    def __post_init__(self) -> None:
        parse_budget(self.budget)
        read_space(self.space)
        check_choice("tuner", self.tuner, TUNERS)
        check_fields(self)
        self.latency()
        check_model_target(self.out)

    def latency(self) -> float | None:
        return None if self.max_latency is None else parse_latency(self.max_latency)
