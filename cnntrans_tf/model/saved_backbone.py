"""Finding the backbone that a saved model was trained on."""

import contextlib
from typing import Any

from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.backbone.config import BackboneConfig
from cnntrans_tf.errors import InputError
from cnntrans_tf.runtime.settings import Runtime
from cnntrans_tf.storage.paths import PathLike

_SETTINGS = ("max_length", "long_texts", "layers", "prompt")


def open_saved_backbone(
    saved: dict[str, Any], runtime: Runtime, model: PathLike, moved_to: PathLike | None = None
) -> Backbone:
    """`saved` is from `Backbone.describe`, and `model` names the model in messages."""
    # A model that had no prompt gets none, whatever its checkpoint declares.
    settings: dict[str, Any] = {"prompt": ""}
    settings |= {key: saved[key] for key in _SETTINGS if key in saved}

    def open_at(address: PathLike) -> Backbone:
        return Backbone(BackboneConfig(address, **settings), runtime, saved["fingerprint"])

    found = None
    if "revision" in saved and not moved_to:
        # If that commit is not to be had, the latest may still have the same files.
        with contextlib.suppress(InputError):
            found = open_at(f"{saved['name']}@{saved['revision']}")
    try:
        found = found or open_at(moved_to or saved["name"])
    except InputError as error:
        if moved_to:
            raise
        raise InputError(
            f"{error}\n{model} was trained on that backbone. If it has moved, say where it is now "
            "with --backbone."
        ) from error
    if found.checkpoint.fingerprint != saved["fingerprint"]:
        commit = f" at the commit {saved['revision']}" if "revision" in saved else ""
        raise InputError(
            f"{model} was trained on other weights or another vocabulary than those now in "
            f"{found.checkpoint.name}. Give the original{commit} with --backbone, as a folder or "
            "as NAME@REVISION, or train again."
        )
    return found
