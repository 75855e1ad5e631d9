"""`model.json`: all that a model folder says about its head. Reading it loads no TensorFlow."""

import dataclasses
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import msgspec
import numpy as np

from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.data import Columns
from cnntrans_tf.data.labels import Label
from cnntrans_tf.model.training_hashes import short_keys, training_hashes
from cnntrans_tf.recipe import Recipe
from cnntrans_tf.records import Features
from cnntrans_tf.storage.atomic import write_json
from cnntrans_tf.storage.hashing import file_digest
from cnntrans_tf.tasks.decision import Decision

FORMAT = "cnntrans_tf.model"
# Version 2 added the backbone's prompt and commit, the kernel's projected landmarks, a label in
# several columns, and a student's own tokeniser.
# Version 3 hashes the n-grams' keys, and has the hash of a passage for each training row.
FORMAT_VERSION = 3
MANIFEST_FILE = "model.json"
HEAD_FILE = "head.keras"
TUNED_FILE = "backbone.safetensors"
HASHES_FILE = "seen.npy"
TOKENIZER_FILE = "student-tokenizer.json"
CHECKSUMS = {
    "seen_sha256": HASHES_FILE,
    "head_sha256": HEAD_FILE,
    "tuned_sha256": TUNED_FILE,
    "tokenizer_sha256": TOKENIZER_FILE,
}


class Tuning(TypedDict):
    count: int
    features: list[str]


class _BackboneFacts(TypedDict):
    name: str
    fingerprint: str
    max_length: int
    precision: str
    prompt: NotRequired[str]
    revision: NotRequired[str]


@dataclasses.dataclass(frozen=True)
class Manifest:
    """`backbone` is from `Backbone.describe`. `head_module` is only ever shown, never imported.

    `tuning` has the count of tuned layers and the features that they make.
    `indicator` says that the labels were given, and are returned, as a 0/1 matrix.
    `precision_checks` says how well the head's labels hold in each other precision.
    `training_hashes` are kept in a file of their own.
    """

    head: str
    head_module: str | None
    backbone: dict[str, Any]
    classes: list[Label | bool]
    paired: bool
    columns: Columns
    training: dict[str, Any]
    scores: dict[str, Any]
    tuning: Tuning | None = None
    decision: Decision = dataclasses.field(default_factory=Decision)
    indicator: bool = False
    precision_checks: dict[str, Any] = dataclasses.field(default_factory=dict)
    training_hashes: np.ndarray | None = dataclasses.field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "columns", self.columns.for_classes(self.classes))

    def write(self, folder: Path, versions: dict[str, str]) -> None:
        """Writes beside the weights, which must be there already."""
        content = {"format": FORMAT, "format_version": FORMAT_VERSION, **dataclasses.asdict(self)}
        if (hashes := content.pop("training_hashes")) is not None:
            np.save(folder / HASHES_FILE, hashes)
        for key, name in CHECKSUMS.items():
            content[key] = file_digest(folder / name) if (folder / name).exists() else None
        write_json(folder / MANIFEST_FILE, {**content, "versions": versions})


def describe_model(head: str, features: Features, backbone: Backbone) -> Manifest:
    """The manifest of a head on these features, before anything is known of its training."""
    if features.origin:
        examples = features.origin.examples.take(features.rows)
        columns, hashes = examples.columns, training_hashes(examples)
        indicator = examples.matrix_classes is not None
    else:
        assert features.stored is not None
        columns, hashes = features.stored.columns, np.unique(short_keys(features.keys))
        indicator = False
    return Manifest(
        head,
        None,
        backbone.describe(),
        list(features.classes),
        features.spec.paired,
        columns,
        training={},
        scores={"validation": None, "test": None},
        decision=Decision(thresholds=features.task.thresholds(features.spec.num_classes)),
        indicator=indicator,
        training_hashes=hashes,
    )


def parse_manifest(content: dict[str, Any]) -> Manifest:
    manifest = msgspec.convert(content, Manifest)
    msgspec.convert(manifest.backbone, _BackboneFacts)
    Recipe(**manifest.training.get("recipe", {}))
    for numbers in (manifest.decision.weights, manifest.decision.thresholds):
        if numbers is not None and len(numbers) != len(manifest.classes):
            raise ValueError("the decision does not have a number for each class")
    return manifest
