"""Writing one version of a model for TF Serving."""

import dataclasses
import errno
import json
import re
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2

from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.serving.interface import Interface
from cnntrans_tf.serving.module import serving_module
from cnntrans_tf.storage.atomic import publish, scratch, write_json

FORMAT_VERSION = 2  # In version 1, `label` joined several labels with commas.
DESCRIPTION = "assets.extra/cnntrans.json"
WARM_UP = "assets.extra/tf_serving_warmup_requests"


def export_model(folder: Path, backbone: Backbone, head: keras.Model, interface: Interface) -> Path:
    """Writes the next version under `folder`, and returns that version's own."""
    description = {
        "format_version": FORMAT_VERSION,
        "classes": [str(name) for name in interface.classes],
        "decision": dataclasses.asdict(interface.decision),
        "inputs": interface.inputs,
        "backbone": backbone.describe(),
    }
    module, signatures = serving_module(backbone, head, interface)
    # The server polls the folder, and ignores a name that is not a number.
    with scratch(folder) as draft:
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        tf.saved_model.save(module, str(draft), signatures, options)
        updater = tf.compat.v1.saved_model.signature_def_utils.MethodNameUpdater(str(draft))
        updater.replace_method_name("classify", tf.saved_model.CLASSIFY_METHOD_NAME)
        updater.save()
        write_json(draft / DESCRIPTION, description)
        _write_warm_up(draft / WARM_UP, interface.inputs)
        return _publish_next(draft, folder, description)


def _publish_next(draft: Path, folder: Path, description: dict[str, Any]) -> Path:
    while True:
        versions = {int(p.name): p for p in folder.iterdir() if re.fullmatch("[0-9]+", p.name)}
        latest = max(versions, default=0)
        target = folder / str(latest + 1)
        try:
            publish(draft, target)
        except OSError as error:
            if error.errno not in (errno.EEXIST, errno.ENOTEMPTY):
                raise
            continue  # Another export took that number.
        if versions:
            _warn_of_changes(versions[latest], description)
        return target


def _warn_of_changes(previous: Path, description: dict[str, Any]) -> None:
    try:
        before = json.loads((previous / DESCRIPTION).read_bytes())
        changed = [key for key in ("classes", "inputs") if before[key] != description[key]]
    except (OSError, ValueError, KeyError, TypeError):
        log.warning("Cannot tell whether %s has the same classes and inputs.", previous)
        return
    if description["decision"]["thresholds"] and before.get("format_version") == 1:
        log.warning(
            f"Version {previous.name} joins labels with commas, and this one lists them as JSON. "
            "Update the clients."
        )
    for key in changed:
        log.warning(
            f"The {key} differ from version {previous.name}: they were {before[key]}, and are now "
            f"{description[key]}. Update the clients."
        )


def _write_warm_up(path: Path, inputs: list[str]) -> None:
    with tf.io.TFRecordWriter(str(path)) as writer:
        for rows in (1, 8):
            entry = prediction_log_pb2.PredictionLog()
            request = entry.predict_log.request
            request.model_spec.signature_name = "serving_default"
            for name in inputs:
                texts = tf.make_tensor_proto(["A sentence to warm the model up."] * rows)
                request.inputs[name].CopyFrom(texts)
            writer.write(entry.SerializeToString())
