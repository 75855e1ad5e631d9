"""`ct.search.run`, the search for Python."""

import dataclasses
import json
from typing import Any

from numpy.typing import ArrayLike

from cnntrans_tf.classifier import TextClassifier
from cnntrans_tf.data.examples import Texts
from cnntrans_tf.data.labels import Labels
from cnntrans_tf.data.opening import Source
from cnntrans_tf.data.reading import Labelled
from cnntrans_tf.errors import InputError
from cnntrans_tf.estimator import TextEstimator, configs_of, estimator_for, training_rows
from cnntrans_tf.regressor import TextRegressor
from cnntrans_tf.runtime.validation import pick
from cnntrans_tf.search.config import SearchConfig
from cnntrans_tf.search.launch import search_heads
from cnntrans_tf.search.space import FineTuneChoices, SpaceLike
from cnntrans_tf.storage.atomic import to_json
from cnntrans_tf.storage.paths import PathLike
from cnntrans_tf.training.data import TrainingData


@dataclasses.dataclass(frozen=True)
class SearchResult:
    """What a search ends with. A worker that is not the chief has no models.

    Attributes:
        classifier: What was saved: the `finalist` if it was confirmed, or else the `baseline`.
            For continuous labels, each is a `TextRegressor`.
        baseline: The model to beat.
        finalist: The search's best, if it found any.
        summary: What `cnntrans search --json` prints.
    """

    classifier: TextEstimator | None
    baseline: TextEstimator | None
    finalist: TextEstimator | None
    summary: dict[str, Any]


def run(
    data: Texts | Source,
    labels: Labels = None,
    *,
    out: PathLike,
    budget: str | float = "20m",
    space: SpaceLike | None = None,
    fine_tune: FineTuneChoices = None,
    tuner: str | None = None,
    baseline: TextEstimator | None = None,
    groups: ArrayLike | None = None,
    validation_data: Labelled = None,
    test_data: Labelled = None,
    max_trials: int | None = None,
    restart: bool = False,
    max_latency: str | float | None = None,
    workers: int | None = None,
    **settings: Any,
) -> SearchResult:
    """Searches for `budget`, saves the winner in `out`, and keeps its work in `<out>-search`.

    The arguments that are not listed here are `SearchConfig`'s.

    Args:
        data: Texts, or a labelled file.
        labels: One for each text.
        baseline: The estimator to beat. By default, the default head on BERT-base.
        groups: One for each text. A group stays within one part of the rows.
        validation_data: The rows that pick the winner. By default, a share of `data`.
        test_data: Rows that are only scored, at the end.
        settings: `TextClassifier`'s, such as `backbone`, `max_length`, `metric` and `seed`.
            With no `backbone`, the default space searches for one too.

    Example:
        ```python
        result = ct.search.run(texts, labels, out="model", budget="20m")
        result.classifier.predict(["a new text"])
        ```
    """
    config = SearchConfig(
        out, budget, space, fine_tune, tuner, max_trials, restart, max_latency, workers
    )
    plain = (type(baseline) if baseline else TextClassifier)(
        **{**(baseline.get_params() if baseline else {}), **settings}
    )
    for name in ("classes", "target_accuracy", "out_of_scope", "unknown_label"):
        if getattr(plain, name) is not None:
            raise InputError(f"`{name}` is for `fit`, and not for a search.")
    configs = configs_of(plain)
    examples = training_rows(plain, data, labels).with_groups(groups)
    rows = TrainingData(examples, validation_data, test_data)
    if plain.has_classes and not examples.task.has_classes:
        plain = pick(TextRegressor, plain.get_params())
    ending = search_heads(rows, config, *configs, backbone_is_named=plain.backbone is not None)
    if ending is None:
        return SearchResult(None, None, None, {"folder": str(config.folder)})
    summary, selection = ending
    plain.model_ = selection.baseline
    finalist = estimator_for(selection.finalist, type(plain)) if selection.finalist else None
    winner = plain if selection.best.is_baseline else finalist
    return SearchResult(winner, plain, finalist, json.loads(to_json(summary)))
