"""`SearchConfig`: what to search, for how long, and where the winner goes."""

import dataclasses

from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.errors import check_choice
from cnntrans_tf.model.folder import check_model_target
from cnntrans_tf.runtime.budget import parse_budget, parse_latency
from cnntrans_tf.runtime.validation import Count, check_fields
from cnntrans_tf.search.space import DEFAULT_SPACE, FineTuneChoices, Space, SpaceLike, read_space
from cnntrans_tf.storage.paths import PathLike

TUNERS = ("bayesian-hyperband", "hyperband", "random")
DEFAULT_TUNER = "bayesian-hyperband"


@dataclasses.dataclass(frozen=True)
class SearchConfig:
    """Making one checks it, and loads no TensorFlow.

    Args:
        out: The model folder to write.
        budget: The time after extraction, over all runs of this search: seconds, or such as `20m`.
        space: `all` by default, `stack`, `tokens` or `both`, or a space file's path or fields.
        fine_tune: Replaces the space's choices of how many layers to tune, such as `[0, 2]`.
        tuner: `bayesian-hyperband` by default, `hyperband` or `random`.
        max_trials: Ends the search early.
        restart: Discards an earlier search in the same place, which would otherwise resume.
        max_latency: The most that a model may take for one raw text here, such as `50ms`.
        workers: Processes that run trials. By default one for each GPU, or else just this one. With
            the strategy `multi-worker`, the other machines of `TF_CONFIG` run trials too.
    """

    out: PathLike
    budget: str | float = "20m"
    space: SpaceLike | None = None
    fine_tune: FineTuneChoices = None
    tuner: str | None = None
    max_trials: Count | None = None
    restart: bool = False
    max_latency: str | float | None = None
    workers: Count | None = None

    def __post_init__(self) -> None:
        self.seconds()
        read_space(self.space)
        check_choice("tuner", self.tuner or DEFAULT_TUNER, TUNERS)
        check_fields(self)
        self.latency()
        check_model_target(self.out)

    def with_defaults(self, version: int) -> "SearchConfig":
        """Given the `version` of the search's folder. The first had other defaults."""
        space, tuner = ("stack", "random") if version == 1 else (DEFAULT_SPACE, DEFAULT_TUNER)
        space_like = space if self.space is None else self.space
        return dataclasses.replace(self, space=space_like, tuner=self.tuner or tuner)

    def space_for(self, backbone: Backbone) -> Space:
        fine_tune = (self.fine_tune or 0) if backbone.windows > 1 else self.fine_tune
        return Space(self.space, backbone.shape, fine_tune)

    def seconds(self) -> float:
        return parse_budget(self.budget)

    def latency(self) -> float | None:
        return None if self.max_latency is None else parse_latency(self.max_latency)
