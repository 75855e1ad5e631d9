"""Reading a model folder in one go, so that a save meanwhile does no harm. No TensorFlow loads."""

import dataclasses
import functools
import hashlib
import io
import json
from collections.abc import Callable
from pathlib import Path

import msgspec
import numpy as np

from cnntrans_tf.errors import InputError
from cnntrans_tf.model.manifest import (
    CHECKSUMS,
    FORMAT,
    FORMAT_VERSION,
    HASHES_FILE,
    HEAD_FILE,
    MANIFEST_FILE,
    TUNED_FILE,
    Manifest,
    parse_manifest,
)
from cnntrans_tf.storage.folders import check_replaceable, read_folder
from cnntrans_tf.storage.paths import PathLike, local_path


@dataclasses.dataclass(frozen=True)
class StoredModel:
    """A manifest, with the content of the files that it describes."""

    path: Path
    manifest: Manifest
    files: dict[str, bytes] = dataclasses.field(repr=False)


def check_model_target(path: PathLike) -> None:
    check_replaceable(local_path(path), MANIFEST_FILE, FORMAT, "a model folder")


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
    damaged = functools.partial(_damaged, path)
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
    needed, files = {HEAD_FILE: True, TUNED_FILE: manifest.tuning}, {}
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
    return StoredModel(path, manifest, files)


def _damaged(folder: Path, problem: str) -> InputError:
    return InputError(f"The model {folder} is damaged: {problem}. Copy or train it again.")
