"""`model.json`: all that a model folder says about its head."""

import dataclasses
import json
import os
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from cnntrans_tf.atomic import check_replaceable, recover_folder, write_json
from cnntrans_tf.data import Columns
from cnntrans_tf.errors import InputError
from cnntrans_tf.hashing import file_digest
from cnntrans_tf.metrics.decision import Decision
from cnntrans_tf.recipe import Recipe
from cnntrans_tf.records import Features
from cnntrans_tf.saving.seen import short_keys
from cnntrans_tf.version import __version__

FORMAT = "cnntrans_tf.model"
FORMAT_VERSION = 1
MANIFEST_FILE = "model.json"
HEAD_FILE = "head.keras"
TUNED_FILE = "backbone.safetensors"
SEEN_FILE = "seen.npy"


@dataclasses.dataclass(frozen=True)
class Manifest:
    """`backbone` is from `Backbone.describe`. `head_module` is only ever shown, never imported.

    `tuning` has the `count` of tuned layers and the `features` that they make, or is None.
    `indicator` says that several labels were given, and are returned, as a 0/1 matrix.
    `precision_checks` says how well the head's answers hold in each other precision.
    `seen` has the training rows' short keys, which are kept in a file of their own.
    """

    head: str
    head_module: str | None
    backbone: dict[str, Any]
    classes: list[Any]
    paired: bool
    columns: Columns
    training: dict[str, Any]
    scores: dict[str, Any]
    tuning: dict[str, Any] | None = None
    decision: Decision = Decision()  # noqa: RUF009  It is frozen.
    indicator: bool = False
    precision_checks: dict[str, Any] = dataclasses.field(default_factory=dict)
    seen: np.ndarray | None = dataclasses.field(default=None, compare=False, repr=False)

    def write(self, folder: Path) -> None:
        """Writes beside the weights, which must be there already."""
        if self.seen is not None:
            np.save(folder / SEEN_FILE, self.seen)
        content = {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            **{name: value for name, value in dataclasses.asdict(self).items() if name != "seen"},
            "seen_sha256": None if self.seen is None else file_digest(folder / SEEN_FILE),
            "head_sha256": file_digest(folder / HEAD_FILE),
            "tuned_sha256": file_digest(folder / TUNED_FILE) if self.tuning else None,
            "versions": {"cnntrans_tf": __version__, **_library_versions()},
        }
        write_json(folder / MANIFEST_FILE, content)


def describe_model(head: str, features: Features) -> Manifest:
    """The manifest of a head on these features, before anything is known of its training."""
    assert features.origin is not None
    spec, backbone = features.spec, features.origin.store.backbone.describe()
    scores = {"validation": None, "test": None}
    decision = Decision(thresholds=[0.5] * spec.num_classes if spec.multi_label else None)
    columns = features.origin.examples.columns
    classes, seen = list(spec.classes), np.unique(short_keys(features.keys))
    return Manifest(
        head, None, backbone, classes, spec.paired, columns, {}, scores, None, decision, seen=seen
    )


def check_model_target(path: str | os.PathLike[str]) -> None:
    check_replaceable(Path(path), MANIFEST_FILE, FORMAT, "a model folder")


def read_manifest(path: str | os.PathLike[str]) -> Manifest:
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
        version = content["format_version"]
        if version <= FORMAT_VERSION:
            manifest, digests = _parse(content), {HEAD_FILE: content["head_sha256"]}
            if manifest.tuning:
                digests[TUNED_FILE] = content["tuned_sha256"]
            if content.get("seen_sha256"):
                digests[SEEN_FILE] = content["seen_sha256"]
    except (ValueError, KeyError, TypeError) as error:
        raise _damaged(folder, f"{MANIFEST_FILE} cannot be read ({error!r})") from error
    if version > FORMAT_VERSION:
        raise InputError(
            f"{folder} has the model format {version}, which is newer than this release's "
            f"{FORMAT_VERSION}. Upgrade cnntrans_tf to open it."
        )
    for name, digest in digests.items():
        if not (folder / name).is_file():
            raise _damaged(folder, f"{name} is missing")
        if file_digest(folder / name) != digest:
            raise _damaged(folder, f"{name} does not match its checksum")
    seen = np.load(folder / SEEN_FILE, allow_pickle=False) if SEEN_FILE in digests else None
    return dataclasses.replace(manifest, seen=seen)


def _parse(content: dict[str, Any]) -> Manifest:
    fields = dataclasses.fields(Manifest)
    defaults = {f.name: f.default for f in fields if f.default is not dataclasses.MISSING}
    defaults["precision_checks"] = {}
    values = {field.name: {**defaults, **content}[field.name] for field in fields}
    backbone = values["backbone"]
    expected: list[tuple[str, Any, Any]] = [
        ("head", values["head"], str),
        ("classes", values["classes"], list),
        ("paired", values["paired"], bool),
        ("scores", values["scores"], dict),
        ("precision_checks", values["precision_checks"], dict),
        ("training", values["training"], dict),
        ("max_length", backbone["max_length"], int),
        *((name, backbone[name], str) for name in ("name", "fingerprint", "precision")),
        *(("classes", name, str | int | float) for name in values["classes"]),
    ]
    if tuning := values["tuning"]:
        expected += [("tuning", tuning["count"], int), ("tuning", tuning["features"], list)]
    for name, value, kind in expected:
        if not isinstance(value, kind):
            raise TypeError(f"{name} holds {value!r:.40}")
    Recipe(**values["training"].get("recipe", {}))
    decision = Decision(**content.get("decision", {}))
    for numbers in (decision.weights, decision.thresholds):
        if numbers is not None and len([*map(float, numbers)]) != len(values["classes"]):
            raise TypeError("the decision does not have a number for each class")
    return Manifest(**{**values, "columns": Columns(**values["columns"]), "decision": decision})


def _damaged(folder: Path, problem: str) -> InputError:
    return InputError(f"The model {folder} is damaged: {problem}. Copy or train it again.")


def _library_versions() -> dict[str, str]:
    import tensorflow as tf

    names = ("keras", "keras-hub", "tensorflow-text", "numpy")
    return {"tensorflow": tf.__version__, **{name: metadata.version(name) for name in names}}
