"""`model.json`: all that a model folder says about its head. Reading it loads no TensorFlow."""

import dataclasses
import json
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import msgspec
import numpy as np

from cnntrans_tf.data import Columns
from cnntrans_tf.data.labels import Label
from cnntrans_tf.errors import InputError
from cnntrans_tf.model.training_hashes import short_keys
from cnntrans_tf.recipe import Recipe
from cnntrans_tf.records import Features
from cnntrans_tf.storage.atomic import recover_folder, write_json
from cnntrans_tf.storage.hashing import file_digest
from cnntrans_tf.storage.paths import PathLike, check_replaceable
from cnntrans_tf.tasks.decision import Decision

FORMAT = "cnntrans_tf.model"
# Version 2 added the backbone's prompt and commit, and the kernel's projected landmarks.
FORMAT_VERSION = 2
MANIFEST_FILE = "model.json"
HEAD_FILE = "head.keras"
TUNED_FILE = "backbone.safetensors"
HASHES_FILE = "seen.npy"
_CHECKSUMS = {"seen_sha256": HASHES_FILE, "head_sha256": HEAD_FILE, "tuned_sha256": TUNED_FILE}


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

    def write(self, folder: Path, versions: dict[str, str]) -> None:
        """Writes beside the weights, which must be there already."""
        content = {"format": FORMAT, "format_version": FORMAT_VERSION, **dataclasses.asdict(self)}
        if (hashes := content.pop("training_hashes")) is not None:
            np.save(folder / HASHES_FILE, hashes)
        for key, name in _CHECKSUMS.items():
            content[key] = file_digest(folder / name) if (folder / name).exists() else None
        write_json(folder / MANIFEST_FILE, {**content, "versions": versions})


def describe_model(head: str, features: Features) -> Manifest:
    """The manifest of a head on these features, before anything is known of its training."""
    assert features.origin is not None
    return Manifest(
        head,
        None,
        features.origin.store.backbone.describe(),
        list(features.classes),
        features.spec.paired,
        features.origin.examples.columns,
        training={},
        scores={"validation": None, "test": None},
        decision=Decision(thresholds=features.task.thresholds(features.spec.num_classes)),
        indicator=features.origin.examples.matrix_width is not None,
        training_hashes=np.unique(short_keys(features.keys)),
    )


def check_model_target(path: PathLike) -> None:
    check_replaceable(Path(path), MANIFEST_FILE, FORMAT, "a model folder")


def read_manifest(path: PathLike) -> Manifest:
    """Reads `model.json`, and checks that the other files are those that it describes."""
    folder = Path(path)
    recover_folder(folder)
    if not (folder / MANIFEST_FILE).is_file():
        problem = f"it has no {MANIFEST_FILE}" if folder.exists() else "it does not exist"
        raise InputError(
            f"{folder} is not a model folder: {problem}. Give a folder that train or save wrote."
        )
    try:
        content = json.loads((folder / MANIFEST_FILE).read_bytes())
        manifest = _parse(content) if content["format_version"] <= FORMAT_VERSION else None
    except (ValueError, KeyError, TypeError, msgspec.ValidationError) as error:
        raise _damaged(folder, f"{MANIFEST_FILE} cannot be read ({error!r})") from error
    if manifest is None:
        raise InputError(
            f"{folder} has the model format {content['format_version']}, which is newer than this "
            f"release's {FORMAT_VERSION}. Upgrade cnntrans_tf to open it."
        )
    has_hashes = bool(content.get("seen_sha256"))
    needed = {HEAD_FILE: True, TUNED_FILE: manifest.tuning, HASHES_FILE: has_hashes}
    for key, name in _CHECKSUMS.items():
        if needed[name] and not (folder / name).is_file():
            raise _damaged(folder, f"{name} is missing")
        if needed[name] and file_digest(folder / name) != content.get(key):
            raise _damaged(folder, f"{name} does not match its checksum")
    hashes = np.load(folder / HASHES_FILE, allow_pickle=False) if has_hashes else None
    return dataclasses.replace(manifest, training_hashes=hashes)


def _parse(content: dict[str, Any]) -> Manifest:
    manifest = msgspec.convert(content, Manifest)
    msgspec.convert(manifest.backbone, _BackboneFacts)
    Recipe(**manifest.training.get("recipe", {}))
    for numbers in (manifest.decision.weights, manifest.decision.thresholds):
        if numbers is not None and len(numbers) != len(manifest.classes):
            raise ValueError("the decision does not have a number for each class")
    return manifest


def _damaged(folder: Path, problem: str) -> InputError:
    return InputError(f"The model {folder} is damaged: {problem}. Copy or train it again.")
