"""`SearchConfig`: what to search, for how long, and where the winner goes."""

import dataclasses
import os
from pathlib import Path
from typing import Annotated

from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.migrations import SearchRules
from cnntrans_tf.model.folder import check_model_target
from cnntrans_tf.runtime.budget import parse_budget, parse_latency
from cnntrans_tf.runtime.validation import Choices, Count, check_fields
from cnntrans_tf.search.space import FineTuneChoices, Space, SpaceLike, read_space
from cnntrans_tf.storage.paths import PathLike, local_path

TUNERS = ("bayesian-hyperband", "hyperband", "random")


@dataclasses.dataclass(frozen=True)
class SearchConfig:
    """Making one checks it, and loads no TensorFlow.

    Args:
        out: The model folder to write. The work goes beside it, under its name and `-search`.
        budget: The time after extraction, over all runs of this search: seconds, or such as `20m`.
        space: `all` by default, `stack`, `tokens` or `both`, or a space file.
        fine_tune: Replaces the space's choices of how many layers to tune, such as 0, 2 and `all`.
        tuner: By default `bayesian-hyperband`.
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
    tuner: Annotated[str, Choices(*TUNERS)] | None = None
    max_trials: Count | None = None
    restart: bool = False
    max_latency: str | float | None = None
    workers: Count | None = None

    def __post_init__(self) -> None:
        self.seconds()
        read_space(self.space)
        check_fields(self)
        self.latency()
        check_model_target(self.out)

    def under(self, rules: SearchRules) -> "SearchConfig":
        """With the defaults of the search's folder."""
        space = rules.space if self.space is None else self.space
        return dataclasses.replace(self, space=space, tuner=self.tuner or rules.tuner)

    @property
    def folder(self) -> Path:
        return Path(f"{os.path.abspath(local_path(self.out))}-search")

    def space_for(self, backbone: Backbone) -> Space:
        fine_tune = (self.fine_tune or 0) if backbone.windows > 1 else self.fine_tune
        return Space(self.space, backbone.shape, fine_tune)

    def seconds(self) -> float:
        return parse_budget(self.budget)

    def latency(self) -> float | None:
        return None if self.max_latency is None else parse_latency(self.max_latency)
