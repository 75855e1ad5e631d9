"""What earlier releases stored, brought up to today's formats as it is read.

Each function takes today's content too, and leaves it as it is.
"""

import contextlib
import hashlib
import itertools
import json
import sys
import tempfile
import types
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from cnntrans_tf.backbone.checkpoint import (
    Checkpoint,
    find_files,
    make_checkpoint,
    read_architecture,
)
from cnntrans_tf.backbone.files import Json, UnsupportedError, optional_json
from cnntrans_tf.backbone.tokenizer_files import (
    apply_options,
    byte_pairs,
    standard_tokenizer,
    vocabulary_of,
    word_pieces,
)
from cnntrans_tf.backbone.vocabulary import Vocabulary
from cnntrans_tf.data.examples import Examples
from cnntrans_tf.data.label_cells import cell_lists
from cnntrans_tf.data.labels import Label
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.storage.atomic import to_json
from cnntrans_tf.tasks import MULTI_LABEL, SINGLE_LABEL

# Keras's files.


def with_task_name(config: Json) -> Json:
    """A loss's or a metric's arguments. Release 0.1 had a flag in place of the task."""
    config = dict(config)
    if config.pop("multi_label", False):
        config["task"] = MULTI_LABEL.name
    return config


def ngram_config(config: Json) -> Json:
    """Before version 3 of the model folder, n-grams were listed, and had no table of buckets."""
    return {"buckets": None, **config}


# Labelled records.


def labelled_description(content: Json) -> Json:
    """dataset.json. Version 1 did not say whether its rows were pairs."""
    added = {"task": SINGLE_LABEL.name, "paired": "first" in content["features"], "columns": {}}
    return added | with_task_name(content)


def labelled_groups(version: int, rows: Sequence[Json]) -> np.ndarray:
    """In version 1, only equal texts are a group."""
    return np.array([row["key"] if version == 1 else row["group"][0] for row in rows])


# The model folder.


def manifest(content: Json, recorded: Collection[str]) -> Json:
    """model.json. `recorded` are the names that today's record of a training has."""
    if "task" in content:
        return content
    is_multi_label = content.get("decision", {}).get("thresholds") is not None
    training = {**content["training"].get("kernel", {}), **content["training"]}
    training.pop("kernel", None)
    if "multi_label" in training:
        training["task"] = (MULTI_LABEL if training.pop("multi_label") else SINGLE_LABEL).name
    earlier = {name: training.pop(name) for name in list(training) if name not in recorded}
    return content | {
        "task": (MULTI_LABEL if is_multi_label else SINGLE_LABEL).name,
        # A student named the backbone whose tokeniser it has.
        "backbone": None if content.get("tokenizer_sha256") else content["backbone"],
        "training": training | {"earlier": earlier},
    }


def checkpoint_as_first_read(name: str, fingerprint: str) -> Checkpoint | None:
    """Version 1 ignored some of a checkpoint's settings, and its models need the same reading."""
    try:
        location = find_files(name, read_architecture)
        architecture = read_architecture(location.folder, pad_token_id=1)
        vocabulary = _plain_vocabulary(location.folder, architecture.family)
    except (OSError, ValueError, KeyError, UnsupportedError):
        return None
    checkpoint = make_checkpoint(location, architecture, vocabulary)
    if checkpoint.fingerprint != fingerprint:
        return None
    log.warning(
        f"Release 0.1 did not follow all the settings of {location.name}. This model keeps the "
        "reading that it was trained with. Train it again to have the right one."
    )
    return checkpoint


def _plain_vocabulary(folder: Path, family: str) -> Vocabulary:
    """Its tokens under BERT's or RoBERTa's own rules."""
    if family == "roberta":
        ids, merges = byte_pairs(folder)
        return vocabulary_of(standard_tokenizer(ids, merges=merges), folder)
    tokenizer = standard_tokenizer(word_pieces(folder))
    apply_options(tokenizer, optional_json(folder / "tokenizer_config.json"))
    return vocabulary_of(tokenizer, folder)


def in_written_classes(examples: Examples, classes: Sequence[Label]) -> Examples:
    """An older model may have classes such as `[0, 1]` or `__label__a`, now read as 1 and a."""
    are_written = all(str(name).startswith(("[", "__")) for name in classes)
    if not (are_written and examples.task.is_exclusive):
        return examples
    pairs = zip(cell_lists(list(classes), SINGLE_LABEL, str), classes, strict=True)
    return examples.relabelled({str(row[0]): name for row, name in pairs if row and len(row) == 1})


# A pickled estimator.

_RETIRED_MODULES = ("placement", "saving.manifest", "metrics.decision", "records.filling")


class OpensFirstPickles:
    """The first pickles held our own objects, some of whose modules are gone.

    Unpickling makes the estimator before it looks for those, which is our chance to stand in.
    """

    def __new__(cls, *args: object, **kwargs: object) -> Self:
        retired = types.ModuleType("retired")
        names = ["Placement", "Cluster", "Manifest", "Decision", "ExtractionReport"]
        vars(retired).update(dict.fromkeys(names, types.SimpleNamespace))
        for name in _RETIRED_MODULES:
            sys.modules.setdefault(f"cnntrans_tf.{name}", retired)
        return super().__new__(cls)


def estimator_state(state: Json) -> Json:
    """With the settings that were added since, and with its model as a folder's files."""
    added = dict.fromkeys(["prompt", "multi_label", "classes", "target_accuracy"])
    added |= dict.fromkeys(["out_of_scope", "unknown_label", "task", "order", "extra"])
    state = {**added, "exact_labels": False, "engine": "auto", "entailment": "auto", **state}
    if "manifest_" in state:
        head, backbone, old = (state.pop(name) for name in ("head_", "backbone_", "manifest_"))
        del state["classes_"]
        state["model_"] = {"files": _files(head, old), "precision": backbone.requested_precision}
        state["extraction_"] = {use: vars(old) for use, old in state.get("extraction_", {}).items()}
    for report in state.get("extraction_", {}).values():
        report.pop("plan", None)
        report.setdefault(
            "engine", "onnxruntime" if report["precision"] == "int8" else "tensorflow"
        )
    return state


def _files(head: Any, old: types.SimpleNamespace) -> dict[str, bytes]:
    """A model folder of version 1. Tuned layers stay within the head."""
    content = {**vars(old), "format_version": 1, "tuning": None}
    content |= {"columns": vars(old.columns), "decision": vars(old.decision)}
    with tempfile.TemporaryDirectory() as folder:
        head.save(Path(folder, "head.keras"))
        if (hashes := content.pop("seen", None)) is not None:
            np.save(Path(folder, "seen.npy"), hashes)
        files = {path.name: path.read_bytes() for path in Path(folder).iterdir()}
    for name, data in files.items():
        content[f"{Path(name).stem}_sha256"] = hashlib.sha256(data).hexdigest()
    return {**files, "model.json": to_json(content).encode()}


# The search folder.


class SearchRules(NamedTuple):
    """What a search goes by to its end, which the version of its folder decides."""

    space: str = "all"
    tuner: str = "bayesian-hyperband"
    joins_near_copies: bool = True
    prompt: str | None = None  # None is the checkpoint's own.


def search_rules(version: object) -> SearchRules:
    if version == 1:
        return SearchRules("stack", "random", joins_near_copies=False, prompt="")
    if version == 2:
        return SearchRules(joins_near_copies=False, prompt="")
    return SearchRules()


def trial_result(trial: Json) -> Json:
    """From KerasTuner's state of a trial, whose metrics held all that was known of it."""
    names = {"val_calibrated_brier": "brier", "val_accuracy": "accuracy"}
    result = {
        names.get(name, name): metric["observations"][-1]["value"][0]
        for name, metric in trial["metrics"]["metrics"].items()
    }
    result.setdefault("kept_epoch", result.get("epochs", 0))
    if trial["status"] != "COMPLETED":
        result |= {"brier": None, "failure": trial["message"]}
    return result


def trial_weights(folder: Path) -> Path | None:
    """What a promoted trial goes on from, if its parent's `folder` has no whole state."""
    return None if (folder / "checkpoint.state.npz").exists() else folder / "checkpoint.weights.h5"


# The comparison folder.


def comparison_runs(
    summary: Path,
    data: str,
    head: str,
    is_unchanged: Callable[[Json, Json], bool],
    accuracy: Callable[[int, list[Path]], float],
) -> dict[int, list[Path]]:
    """For each seed, the files of a head's runs of version 1, if they are still right.

    They are named after a hash of their release's own source, and do not say which rows they were
    made on. But other texts draw other folds. So they must give their scores on today's folds,
    and other scores on other folds.

    Args:
        summary: The folder's comparison.json.
        data: The name of a data set.
        is_unchanged: Whether a recipe and a backbone, as they were stored, are today's.
        accuracy: That of a run for each fold, on the folds that a seed draws.
    """
    stored = json.loads(summary.read_bytes()) if summary.exists() else {}
    scores = stored.get("datasets", {}).get(data, stored).get("scores", {})
    if head not in scores:
        return {}
    protocol = stored["protocol"]
    name, _, backbone = head.partition(" on ")
    backbone = protocol.get("backbones", {}).get(backbone, protocol["backbone"])
    if not (backbone and is_unchanged(protocol["recipes"][name], backbone)):
        return {}
    paths = {}
    for path in sorted(summary.parent.glob("runs/*.json"), key=lambda path: path.stat().st_mtime):
        with contextlib.suppress(ValueError, KeyError, TypeError):
            run = json.loads(path.read_bytes())
            if (run["format_version"], run["data"], run["head"]) == (1, data, head):
                paths[run["seed"], run["fold"]] = path
    seeds = range(protocol["first_seed"], protocol["first_seed"] + protocol["seeds"])
    folds = range(protocol["folds"])
    if not paths.keys() >= set(itertools.product(seeds, folds)):
        return {}
    runs = {seed: [paths[seed, fold] for fold in folds] for seed in seeds}

    def give_their_scores(shift: int) -> bool:
        found = [accuracy(seed + shift, own) for seed, own in runs.items()]
        return np.allclose(found, scores[head], rtol=0, atol=1e-12)

    return runs if give_their_scores(shift=0) and not give_their_scores(shift=1) else {}
