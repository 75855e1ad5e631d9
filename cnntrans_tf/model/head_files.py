"""Writing a model folder, and loading its head."""

import dataclasses
import functools
import io
from importlib import metadata
from typing import Any

import keras
import msgspec
import safetensors.numpy
import tensorflow as tf
from keras.src.saving import saving_lib

import cnntrans_tf as ct
from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.backbone.tokenizer import Tokenizer
from cnntrans_tf.errors import InputError, option
from cnntrans_tf.export.onnx_head import OnnxHead, OnnxTunedLayers
from cnntrans_tf.heads import FineTuned
from cnntrans_tf.heads.inputs import check_head
from cnntrans_tf.model.folder import StoredModel, check_model_target
from cnntrans_tf.model.manifest import (
    CHECKSUMS,
    HEAD_FILE,
    MANIFEST_FILE,
    ONNX_FILE,
    TOKENIZER_FILE,
    TUNED_FILE,
    Manifest,
)
from cnntrans_tf.records.features import FeatureSpec
from cnntrans_tf.storage.folders import atomic_folder
from cnntrans_tf.storage.paths import PathLike, local_path


def portable_copy(head: keras.Model) -> keras.Model:
    """A copy in float32 and without an optimiser, made the way that a saved head is loaded.

    So a head that could not be loaded again is refused now.
    """
    try:
        config = keras.saving.serialize_keras_object(head)
        config.pop("compile_config", None)
        copy = keras.saving.deserialize_keras_object(_in_float32(config), safe_mode=True)
        copy.set_weights(head.get_weights())
    except (TypeError, ValueError, NotImplementedError) as error:
        raise InputError(
            "This head could not be loaded after saving. Replace any Lambda layer, and give each "
            "class of your own a get_config and @keras.saving.register_keras_serializable(). "
            f"Keras said: {str(error)[:300]}"
        ) from error
    return copy


def to_onnx(head: keras.Model) -> OnnxHead:
    if not isinstance(head, FineTuned):
        return OnnxHead(ct.export.head_conversion.convert_head(head))
    return dataclasses.replace(to_onnx(head.head), tuned=_tuned_layers(head))


def _tuned_layers(head: FineTuned) -> OnnxTunedLayers:
    weights = safetensors.numpy.save(head.tuned_weights())
    return OnnxTunedLayers(head.top.architecture, head.tuning, weights)


def save_model(
    path: PathLike,
    manifest: Manifest,
    head: keras.Model,
    tokenizer: Tokenizer,
    onnx: OnnxHead | None = None,
) -> None:
    """Without the head in `onnx`, the folder needs TensorFlow to predict."""
    check_model_target(path)
    ours = MANIFEST_FILE, *CHECKSUMS.values()
    with atomic_folder(local_path(path), ours) as draft:
        if manifest.backbone is None:
            (draft / TOKENIZER_FILE).write_bytes(msgspec.json.encode(tokenizer))
        tuning = None
        if isinstance(head, FineTuned):
            tuning = head.tuning
            tuned = onnx.tuned if onnx and onnx.tuned else _tuned_layers(head)
            (draft / TUNED_FILE).write_bytes(tuned.content)
            head = head.head
        head.save(draft / HEAD_FILE)
        if onnx:
            (draft / ONNX_FILE).write_bytes(onnx.content)
        dataclasses.replace(manifest, tuning=tuning).write(draft, _versions())


@functools.cache
def _versions() -> dict[str, str]:
    others = ("keras", "keras-hub", "tensorflow-text", "numpy")
    own = {"cnntrans_tf": ct.__version__, "tensorflow": tf.__version__}
    return own | {name: metadata.version(name) for name in others}


def load_head(stored: StoredModel, backbone: Backbone | None) -> keras.Model:
    """The head, on its tuned layers if it has any."""
    path = stored.path
    manifest = stored.manifest
    try:
        # The public `load_model` takes only a path, where a newer model may stand by now.
        content = io.BytesIO(stored.files[HEAD_FILE])
        head = saving_lib.load_model(content, compile=False, safe_mode=True)
    except (TypeError, ValueError, ImportError) as error:
        raise InputError(
            f"Cannot load the head {manifest.head!r} of {path}. If it has classes of its own, and "
            "you trust their code, import their module first or name it with "
            f"{option('head_module')} (the model says: {manifest.head_module!r}). Keras said: "
            f"{str(error)[:200]}"
        ) from error
    if backbone is None:
        return head
    if manifest.tuning:
        architecture = backbone.checkpoint.architecture
        head = FineTuned(head, architecture, manifest.tuning["count"], manifest.tuning["features"])
        values = safetensors.numpy.load(stored.files[TUNED_FILE])
        weights = head.tuned_variables()
        if values.keys() != weights.keys():
            raise InputError(f"The tuned layers in {path} are not those it describes. Train again.")
        for name, weight in weights.items():
            weight.assign(values[name])
    check_head(head, FeatureSpec(*backbone.shape, manifest.classes, task=manifest.task))
    return head


def _in_float32(config: Any) -> Any:
    if isinstance(config, list | tuple):
        return type(config)(map(_in_float32, config))
    if not isinstance(config, dict):
        return config
    result = {key: _in_float32(value) for key, value in config.items()}
    for key in ("dtype", "name") if result.keys() == {"name"} else ("dtype",):
        # A policy is either a string under "dtype", or an object whose only setting is "name".
        if result.get(key) in ("mixed_float16", "mixed_bfloat16", "float16", "bfloat16"):
            result[key] = "float32"
    return result
