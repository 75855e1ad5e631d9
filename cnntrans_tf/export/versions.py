"""A folder of numbered exports, as a server watches it. This loads no TensorFlow."""

import errno
import json
import re
from pathlib import Path

from cnntrans_tf.backbone.files import Json
from cnntrans_tf.errors import InputError, check_choice, option
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.storage.atomic import publish
from cnntrans_tf.storage.paths import PathLike, check_unprotected, check_writable, local_path

MODEL_FILE = "model.onnx"
TOKENIZER_FILE = "tokenizer.json"
CONFIG_FILE = "config.json"
HASHES_FILE = "seen.npy"  # Of the training rows, as in a model folder.
DESCRIPTION_FILE = "assets.extra/cnntrans.json"  # A SavedModel's.
# Each format, with the file that shows a version to be of it.
FORMATS = {"savedmodel": "saved_model.pb", "onnx": MODEL_FILE}
_ONNX_PRECISIONS = ("float32", "int8")


def find_versions(folder: Path) -> dict[int, Path]:
    """From the oldest to the newest."""
    paths = folder.iterdir() if folder.is_dir() else ()
    return dict(sorted((int(p.name), p) for p in paths if re.fullmatch("[0-9]+", p.name)))


def newest_version(path: Path) -> Path:
    """`path` may be a version itself."""
    versions = [] if format_of(path) else find_versions(path).values()
    return [path, *versions][-1]


def format_of(version: Path) -> str | None:
    return next((name for name, file in FORMATS.items() if (version / file).exists()), None)


def check_export_target(path: PathLike, format: str, precision: str | None) -> None:
    check_choice("format", format, FORMATS)
    if format == "onnx" and precision not in (None, *_ONNX_PRECISIONS):
        raise InputError(f"An ONNX export is in float32 or int8, and not in {precision}.")
    if format != "onnx" and precision == "int8":
        raise InputError(
            "int8 runs on ONNX Runtime, which a SavedModel cannot hold. Export in float32, or give "
            f"{option('format', 'onnx')}."
        )
    folder = local_path(path)
    check_writable(folder / "next")
    check_unprotected(folder)
    if format_of(folder):
        raise InputError(f"{path} is itself an export. Give the folder that holds the versions.")
    if (present := format_of(newest_version(folder))) not in (None, format):
        raise InputError(
            f"{path} holds {present} exports, and their server could not load this one. Give "
            f"another folder, or {option('format', present)}."
        )


def export_precision(trained: str, format: str) -> str:
    """The default. A head is best served what it was trained on."""
    return trained if format == "onnx" and trained in _ONNX_PRECISIONS else "float32"


def publish_next(draft: Path, folder: Path) -> Path:
    """Gives a finished `draft` the next number. Until then, a server ignores it."""
    while True:
        versions = find_versions(folder)
        latest = max(versions, default=0)
        target = folder / str(latest + 1)
        try:
            publish(draft, target)
        except OSError as error:
            if error.errno not in (errno.EEXIST, errno.ENOTEMPTY):
                raise
            continue  # Another export took that number.
        if versions:
            _warn_of_changes(versions[latest], target)
        return target


def read_description(version: Path) -> Json:
    """What we wrote about an export of either format."""
    if format_of(version) == "onnx":
        return json.loads((version / CONFIG_FILE).read_bytes())["cnntrans"]
    return json.loads((version / DESCRIPTION_FILE).read_bytes())


def _warn_of_changes(previous: Path, version: Path) -> None:
    now = read_description(version)
    try:
        before = read_description(previous)
        changes = {key: _changes(before[key], now[key]) for key in ("classes", "inputs")}
    except (OSError, ValueError, KeyError, TypeError):
        log.warning("Cannot tell whether %s has the same classes and inputs.", previous)
        return
    is_first = format_of(version) == "savedmodel" and before.get("format_version") == 1
    if is_first and now["decision"]["thresholds"]:
        log.warning(
            f"Version {previous.name} joins labels with commas, and this one lists them as JSON. "
            "Update the clients."
        )
    for key, change in changes.items():
        if change:
            log.warning(
                f"The {key} differ from version {previous.name}: {change}. Update the clients."
            )


def _changes(before: list[object], now: list[object]) -> str:
    old = dict.fromkeys(map(str, before))
    new = dict.fromkeys(map(str, now))
    kinds = {
        "added": [name for name in new if name not in old],
        "removed": [name for name in old if name not in new],
    }
    listed = [f"{kind} {', '.join(map(repr, names))}" for kind, names in kinds.items() if names]
    return "; ".join(listed) or ("their order is new" if list(old) != list(new) else "")
