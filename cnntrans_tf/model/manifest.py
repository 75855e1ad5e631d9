"""`model.json`: all that a model folder says about its head. Reading it loads no TensorFlow."""

import dataclasses
from pathlib import Path
from typing import TypedDict

import msgspec
import numpy as np

from cnntrans_tf import migrations
from cnntrans_tf.backbone.backbone import BackboneDescription
from cnntrans_tf.backbone.feature_names import Tuning
from cnntrans_tf.backbone.files import Json
from cnntrans_tf.data.columns import Columns
from cnntrans_tf.data.extra_columns import Encoding
from cnntrans_tf.data.labels import Label
from cnntrans_tf.export.versions import HASHES_FILE
from cnntrans_tf.metrics.scores import HeldOutScores
from cnntrans_tf.model.training_hashes import short_keys, training_hashes
from cnntrans_tf.recipe import Recipe
from cnntrans_tf.records.features import Features
from cnntrans_tf.records.store import FeatureStore
from cnntrans_tf.storage.atomic import write_json
from cnntrans_tf.storage.hashing import file_digest
from cnntrans_tf.tasks import find_task
from cnntrans_tf.tasks.decision import Decision
from cnntrans_tf.training.record import TrainingRecord
from cnntrans_tf.training.scope import Scope

FORMAT = "cnntrans_tf.model"
# Version 2 added the backbone's prompt and commit, the kernel's projected landmarks, a label in
# several columns, and a student's own tokeniser.
# Version 3 names the task, hashes the n-grams' keys and a passage of each training row, and has
# the head in ONNX too, and the scope.
FORMAT_VERSION = 3
MANIFEST_FILE = "model.json"
HEAD_FILE = "head.keras"
ONNX_FILE = "head.onnx"
TUNED_FILE = "backbone.safetensors"
SCOPE_FILE = "scope.safetensors"
TOKENIZER_FILE = "student-tokenizer.json"
CHECKSUMS = {
    "seen_sha256": HASHES_FILE,
    "scope_sha256": SCOPE_FILE,
    "head_sha256": HEAD_FILE,
    "onnx_sha256": ONNX_FILE,
    "tuned_sha256": TUNED_FILE,
    "tokenizer_sha256": TOKENIZER_FILE,
}


class PrecisionCheck(TypedDict):
    """The share of rows with the same labels in two precisions, and how far probabilities move."""

    rows: int
    source: str
    agreement: float
    mean_change: float


@dataclasses.dataclass(frozen=True, kw_only=True)
class Manifest:
    """What a model is, apart from its weights.

    Attributes:
        head_module: Where a user's head is defined. It is only ever shown, never imported.
        backbone: None for a student.
        tuning: The layers that were fine-tuned, if any were.
        indicator: Whether the labels were given, and are returned, as a 0/1 matrix.
        encoding: Of the extra columns that it reads.
        precision_checks: How well the head's labels hold in each other precision.
        training_hashes: They are kept in a file of their own, and so is the `scope`.
    """

    head: str
    task: str
    classes: list[Label | bool]
    columns: Columns
    backbone: BackboneDescription | None
    paired: bool = False
    head_module: str | None = None
    training: TrainingRecord = dataclasses.field(default_factory=TrainingRecord)
    scores: HeldOutScores = dataclasses.field(
        default_factory=lambda: HeldOutScores(validation=None, test=None)
    )
    tuning: Tuning | None = None
    decision: Decision = dataclasses.field(default_factory=Decision)
    indicator: bool = False
    encoding: Encoding = ()
    precision_checks: dict[str, PrecisionCheck] = dataclasses.field(default_factory=dict)
    training_hashes: np.ndarray | None = dataclasses.field(default=None, compare=False, repr=False)
    scope: Scope | None = dataclasses.field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "columns", self.columns.for_classes(self.classes))

    @property
    def precision(self) -> str:
        """What the head was trained in."""
        return self.backbone["precision"] if self.backbone else "float32"

    def write(self, folder: Path, versions: dict[str, str]) -> None:
        """Writes beside the weights, which must be there already."""
        fields = dataclasses.asdict(dataclasses.replace(self, training_hashes=None, scope=None))
        content = {"format": FORMAT, "format_version": FORMAT_VERSION, **fields}
        del content["training_hashes"], content["scope"]
        if self.training_hashes is not None:
            np.save(folder / HASHES_FILE, self.training_hashes)
        if self.scope:
            (folder / SCOPE_FILE).write_bytes(self.scope.to_bytes())
        for key, name in CHECKSUMS.items():
            content[key] = file_digest(folder / name) if (folder / name).exists() else None
        write_json(folder / MANIFEST_FILE, {**content, "versions": versions})


def describe_model(head: str, features: Features, store: FeatureStore) -> Manifest:
    """The manifest of a head on these features, before anything is known of its training."""
    if features.stored:
        columns = features.stored.columns
        hashes = np.unique(short_keys(features.keys))
    else:
        columns = features.examples().columns
        hashes = training_hashes(features.examples())
    return Manifest(
        head=head,
        task=features.task.name,
        classes=list(features.classes),
        columns=columns,
        backbone=store.describe(),
        paired=features.spec.paired,
        encoding=features.encoding,
        decision=features.task.decision(features.spec.num_classes),
        training_hashes=hashes,
    )


def parse_manifest(content: Json) -> Manifest:
    current = migrations.manifest(content, TrainingRecord.__struct_fields__)
    manifest = msgspec.convert(current, Manifest)
    find_task(manifest.task)
    Recipe(**manifest.training.recipe or {})
    for numbers in (manifest.decision.weights, manifest.decision.thresholds):
        if numbers is not None and len(numbers) != len(manifest.classes):
            raise ValueError("the decision does not have a number for each class")
    return manifest
