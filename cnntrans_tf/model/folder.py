"""Reading a model folder in one go, so that a save meanwhile does no harm. No TensorFlow loads."""

import contextlib
import dataclasses
import functools
import hashlib
import io
import json
from collections.abc import Callable
from pathlib import Path

import msgspec
import numpy as np

from cnntrans_tf import migrations
from cnntrans_tf.backbone.backbone import Backbone, BackboneDescription
from cnntrans_tf.backbone.checkpoint import Checkpoint, find_checkpoint
from cnntrans_tf.backbone.config import BackboneConfig
from cnntrans_tf.errors import InputError, option
from cnntrans_tf.export.versions import HASHES_FILE, format_of, newest_version
from cnntrans_tf.model.manifest import (
    CHECKSUMS,
    FORMAT,
    FORMAT_VERSION,
    HEAD_FILE,
    MANIFEST_FILE,
    SCOPE_FILE,
    TUNED_FILE,
    Manifest,
    parse_manifest,
)
from cnntrans_tf.model.onnx_export import ExportDescription, describe_export
from cnntrans_tf.storage.folders import check_replaceable, read_folder
from cnntrans_tf.storage.paths import PathLike, local_path
from cnntrans_tf.training.scope import Scope


@dataclasses.dataclass(frozen=True)
class StoredModel:
    """A manifest, with the content of the files that it describes, or else with an `export`."""

    path: Path
    manifest: Manifest
    files: dict[str, bytes] = dataclasses.field(repr=False)
    export: ExportDescription | None = None


def check_model_target(path: PathLike) -> None:
    check_replaceable(local_path(path), MANIFEST_FILE, FORMAT, "a model folder")


def read_model_or_export(path: PathLike) -> StoredModel:
    """Of a folder of versions, the newest is read."""
    path = local_path(path)
    version = path if (path / MANIFEST_FILE).exists() else newest_version(path)
    if format_of(version) == "savedmodel":
        raise InputError(
            f"{path} is a SavedModel, which is for TF Serving. Give the model folder, or export "
            f"that with {option('format', 'onnx')}."
        )
    if format_of(version) is None:
        return read_model(path)
    description = describe_export(version)
    return StoredModel(version, description.manifest(version), {}, description)


def read_model(path: PathLike) -> StoredModel:
    path = local_path(path)

    def read(folder: Path) -> StoredModel:
        if not (folder / MANIFEST_FILE).is_file():
            problem = f"it has no {MANIFEST_FILE}" if folder.exists() else "it does not exist"
            raise InputError(
                f"{path} is not a model folder: {problem}. Give a folder that train or save wrote."
            )
        return checked_model(path, lambda name: (folder / name).read_bytes())

    return read_folder(path, read)


def checked_model(path: Path, read: Callable[[str], bytes]) -> StoredModel:
    """`read` gives a file's content by its name. Each must match the manifest's checksum."""
    damaged = functools.partial(damaged_model, path)
    try:
        content = json.loads(read(MANIFEST_FILE))
        manifest = parse_manifest(content) if content["format_version"] <= FORMAT_VERSION else None
    except (ValueError, KeyError, TypeError, msgspec.ValidationError) as error:
        raise damaged(f"{MANIFEST_FILE} cannot be read ({error!r})") from error
    if manifest is None:
        raise InputError(
            f"{path} has the model format {content['format_version']}, which is newer than this "
            f"release's {FORMAT_VERSION}. Upgrade cnntrans_tf to open it."
        )
    needed = {HEAD_FILE: True, TUNED_FILE: manifest.tuning}
    files = {}
    for key, name in CHECKSUMS.items():
        if not needed.get(name, content.get(key)):
            continue
        try:
            files[name] = read(name)
        except FileNotFoundError:
            raise damaged(f"{name} is missing") from None
        if hashlib.sha256(files[name]).hexdigest() != content.get(key):
            raise damaged(f"{name} does not match its checksum")
    if HASHES_FILE in files:
        hashes = np.load(io.BytesIO(files.pop(HASHES_FILE)), allow_pickle=False)
        manifest = dataclasses.replace(manifest, training_hashes=hashes)
    if SCOPE_FILE in files:
        manifest = dataclasses.replace(manifest, scope=Scope.from_bytes(files.pop(SCOPE_FILE)))
    return StoredModel(path, manifest, files)


def damaged_model(folder: Path, problem: str) -> InputError:
    return InputError(f"The model {folder} is damaged: {problem}. Copy or train it again.")


def open_saved_backbone(
    saved: BackboneDescription, model: PathLike, moved_to: PathLike | None = None
) -> Backbone:
    """The backbone that a model was trained on. `model` names that in messages."""

    def find(address: PathLike) -> Checkpoint:
        try:
            found = find_checkpoint(address)
        except InputError:
            if earlier := migrations.checkpoint_as_first_read(str(address), saved["fingerprint"]):
                return earlier
            raise
        if found.fingerprint == saved["fingerprint"]:
            return found
        return migrations.checkpoint_as_first_read(str(address), saved["fingerprint"]) or found

    checkpoint = None
    if "revision" in saved and not moved_to:
        # If that commit is not to be had, the latest may still have the same files.
        with contextlib.suppress(InputError):
            checkpoint = find(f"{saved['name']}@{saved['revision']}")
    try:
        checkpoint = checkpoint or find(moved_to or saved["name"])
    except InputError as error:
        if moved_to:
            raise
        raise InputError(
            f"{error}\n{model} was trained on that backbone. If it has moved, say where it is now "
            f"with {option('backbone')}."
        ) from error
    if checkpoint.fingerprint != saved["fingerprint"]:
        commit = f" at the commit {saved['revision']}" if "revision" in saved else ""
        raise InputError(
            f"{model} was trained on other weights or another vocabulary than those now in "
            f"{checkpoint.name}. Give the original{commit} with {option('backbone')}, as a folder "
            "or as NAME@REVISION, or train again."
        )
    config = BackboneConfig(
        checkpoint.address,
        saved["max_length"],
        saved.get("long_texts", "truncate"),
        saved.get("layers"),
        saved.get("prompt", ""),  # One that had none gets none, whatever its checkpoint declares.
    )
    return Backbone.open(config, checkpoint)
