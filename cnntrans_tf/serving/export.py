"""Writing one version of a model for TF Serving."""

import dataclasses
import errno
import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cnntrans_tf.atomic import check_writable, publish, scratch, write_json
from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.errors import InputError
from cnntrans_tf.progress import log
from cnntrans_tf.saving.manifest import Manifest
from cnntrans_tf.serving.precision_check import report_check

if TYPE_CHECKING:
    import keras

FORMAT_VERSION = 1
DESCRIPTION = "assets.extra/cnntrans.json"
WARM_UP = "assets.extra/tf_serving_warmup_requests"


def check_export_target(path: str | os.PathLike[str], precision: str) -> None:
    if precision == "int8":
        raise InputError(
            "int8 runs on ONNX Runtime, which a SavedModel cannot hold. Export in float32."
        )
    check_writable(Path(path, "1"))
    if Path(path, "saved_model.pb").exists():
        raise InputError(f"{path} is itself a SavedModel. Give the folder that holds the versions.")


def export_model(
    path: str | os.PathLike[str],
    backbone: Backbone,
    head: "keras.Model",
    manifest: Manifest,
    top_k: int = 1,
) -> Path:
    """Writes the next version under `path`, and returns that version's folder."""
    check_export_target(path, backbone.requested_precision)
    if (trained := manifest.backbone["precision"]) != backbone.precision:
        report_check(manifest.precision_checks.get(backbone.precision), trained, backbone.precision)
    import tensorflow as tf

    from cnntrans_tf.serving.module import serving_module

    folder = Path(path)
    inputs = ["text", "text_pair"] if manifest.paired else ["text"]
    description = {
        "format_version": FORMAT_VERSION,
        "classes": [str(name) for name in manifest.classes],
        "decision": dataclasses.asdict(manifest.decision),
        "inputs": inputs,
        "backbone": backbone.describe(),
    }
    module, signatures = serving_module(backbone, head, manifest, inputs, top_k)
    # The server polls the folder, and ignores a name that is not a number.
    with scratch(folder) as draft:
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        tf.saved_model.save(module, str(draft), signatures, options)
        updater = tf.compat.v1.saved_model.signature_def_utils.MethodNameUpdater(str(draft))
        updater.replace_method_name("classify", tf.saved_model.CLASSIFY_METHOD_NAME)
        updater.save()
        write_json(draft / DESCRIPTION, description)
        _write_warm_up(draft / WARM_UP, inputs)
        return _publish_next(draft, folder, description)


def _publish_next(draft: Path, folder: Path, description: dict[str, Any]) -> Path:
    while True:
        versions = {
            int(p.name): p for p in folder.iterdir() if p.name.isascii() and p.name.isdigit()
        }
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
    for key in changed:
        log.warning(
            "The %s differ from version %s: they were %s, and are now %s. Update the clients.",
            *(key, previous.name, before[key], description[key]),
        )


def _write_warm_up(path: Path, inputs: list[str]) -> None:
    import tensorflow as tf
    from tensorflow_serving.apis import prediction_log_pb2

    with tf.io.TFRecordWriter(str(path)) as writer:
        for rows in (1, 8):
            entry = prediction_log_pb2.PredictionLog()
            request = entry.predict_log.request
            request.model_spec.signature_name = "serving_default"
            for name in inputs:
                texts = tf.make_tensor_proto(["A sentence to warm the model up."] * rows)
                request.inputs[name].CopyFrom(texts)
            writer.write(entry.SerializeToString())
