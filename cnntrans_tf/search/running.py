"""A whole search, from texts to a saved winner. It loads TensorFlow only after its checks."""

import dataclasses
import os
from pathlib import Path
from typing import Any

from cnntrans_tf.budget import parse_budget
from cnntrans_tf.classifier import TextClassifier
from cnntrans_tf.data import load_examples
from cnntrans_tf.data.reading import with_held_out
from cnntrans_tf.errors import InputError, unknown_name
from cnntrans_tf.hashing import digest
from cnntrans_tf.placement import Placement
from cnntrans_tf.saving.manifest import check_model_target
from cnntrans_tf.search.assignment import Assignment
from cnntrans_tf.search.dimensions import DEFAULT_SPACE, DEFAULT_TUNER, TUNERS
from cnntrans_tf.search.folder import open_search
from cnntrans_tf.search.rows import divide
from cnntrans_tf.search.space import Space, SpaceLike, read_space
from cnntrans_tf.search.worker import work
from cnntrans_tf.serving.latency import parse_latency

_WORKER_SETTINGS = ("backbone", "max_length", "long_texts", "layers", "precision", "seed")


@dataclasses.dataclass(frozen=True)
class SearchResult:
    """`classifier` is what was saved: the `finalist` if it was confirmed, or else the `baseline`.

    `summary` is what `cnntrans search --json` prints. A worker that is not the chief has no models.
    """

    classifier: TextClassifier | None
    baseline: TextClassifier | None
    finalist: TextClassifier | None
    summary: dict[str, Any]


def run(
    data: Any,
    labels: Any = None,
    *,
    out: str | os.PathLike[str],
    budget: str | float = "20m",
    space: SpaceLike = DEFAULT_SPACE,
    fine_tune: Any = None,
    tuner: str = DEFAULT_TUNER,
    baseline: TextClassifier | None = None,
    groups: Any = None,
    validation_data: Any = None,
    test_data: Any = None,
    max_trials: int | None = None,
    restart: bool = False,
    max_latency: str | float | None = None,
    workers: int | None = None,
    **settings: Any,
) -> SearchResult:
    """Searches for `budget`, saves the winner in `out`, and keeps its work in `<out>-search`.

    Args:
        data: Texts, or a labelled file.
        labels: One for each text.
        out: The model folder to write.
        budget: The time after extraction, over all runs of this search: seconds, or such as `20m`.
        space: `stack`, `tokens` or `both`, or the path or the fields of a space file.
        fine_tune: Replaces the space's choices of how many layers to tune, such as `[0, 2]`.
        tuner: `bayesian-hyperband`, `hyperband` or `random`.
        baseline: The estimator to beat. By default, a plain `TextClassifier`.
        groups: One for each text. A group stays within one part of the rows.
        validation_data: The rows that pick the winner. By default, a share of `data`.
        test_data: Rows that are only scored, at the end.
        max_trials: Ends the search early.
        restart: Discards an earlier search in the same place, which would otherwise resume.
        max_latency: The most that a model may take for one raw text here, such as `50ms`.
        workers: Processes that run trials. By default one for each GPU, or else just this one. With
            the `strategy` `multi-worker`, the other machines of `TF_CONFIG` run trials too.
        settings: `TextClassifier`'s, such as `backbone`, `max_length`, `metric` and `seed`.
    """
    seconds = parse_budget(budget)
    read_space(space)
    if tuner not in TUNERS:
        raise unknown_name("tuner", tuner, TUNERS)
    for name, count in {"max_trials": max_trials, "workers": workers}.items():
        if count is not None and (not isinstance(count, int) or count < 1):
            raise InputError(f"{name} must be a whole number above 0, not {count!r}.")
    latency = None if max_latency is None else parse_latency(max_latency)
    plain = TextClassifier(**{**(baseline.get_params() if baseline else {}), **settings})
    entry, recipe = plain.plan()
    placement = Placement(plain.strategy)
    cluster, spreading = placement.cluster, plain.strategy in ("auto", "multi-worker")
    if spreading:  # Heads are too small to gain from mirroring, so each device has its own trial.
        plain.set_params(strategy="one-device")
    elif placement.workers > 1 or ((workers or 1) > 1 and plain.strategy != "one-device"):
        raise InputError(
            "A search's workers each run their own trials, on one device. Use the strategy auto, "
            "or the name multi-worker for several machines."
        )
    check_model_target(out)
    examples = load_examples(data, labels).with_groups(groups)
    examples, held = with_held_out(examples, validation_data, test_data)
    rows = divide(examples, held.get("validation"), held.get("test"), plain.seed)
    wanted, store = plain.wanted_decision(examples, rows.classes), plain.open_store()
    backbone = store.backbone
    if backbone.windows > 1:
        fine_tune = fine_tune or 0
    chosen = Space(space, backbone.shape, fine_tune)
    identity = {
        "data": rows.digest(),
        "backbone": {
            "weights": backbone.checkpoint.fingerprint,
            "max_length": backbone.max_length,
            "long_texts": backbone.long_texts,
            "precision": backbone.requested_precision,
        },
        "space": chosen.describe(),
        "tuner": tuner,
        "seed": plain.seed,
        "layers": backbone.layers,
        "max_latency": latency,
        "baseline": {
            "head": entry.name,
            **dataclasses.asdict(recipe),
            **dataclasses.asdict(wanted),
        },
    }
    path = Path(os.path.abspath(out))
    path = path.with_name(f"{path.name}-search")
    kept = {name: getattr(plain, name) for name in _WORKER_SETTINGS}
    kept |= {"cache": str(store.root), "strategy": "one-device"}
    assignment = Assignment(digest(identity), path, rows, chosen, kept, latency)
    if cluster.index:
        work(assignment, cluster.addresses[0], f"worker-{cluster.index}-{os.getpid()}")
        return SearchResult(None, None, None, {"worker": cluster.index, "folder": str(path)})
    with open_search(path, identity, restart) as folder:
        from cnntrans_tf.search.job import Job

        job = Job(folder, assignment, store, plain, seconds)
        workers = workers or (_count_gpus() if spreading else 1)
        return SearchResult(*job.run(max_trials, Path(out), workers, cluster.addresses[0] or None))


def _count_gpus() -> int:
    import tensorflow as tf

    return max(1, len(tf.config.get_visible_devices("GPU")))
