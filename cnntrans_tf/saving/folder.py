"""Writing a model folder, and loading its head."""

import os
from pathlib import Path
from typing import Any

import keras

import cnntrans_tf.heads  # noqa: F401  Registers the built-in heads and layers.
from cnntrans_tf.atomic import atomic_folder
from cnntrans_tf.errors import InputError
from cnntrans_tf.saving.manifest import HEAD_FILE, MANIFEST_FILE, Manifest, check_model_target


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


def save_model(path: str | os.PathLike[str], manifest: Manifest, head: keras.Model) -> None:
    check_model_target(path)
    with atomic_folder(Path(path), ours=(MANIFEST_FILE, HEAD_FILE)) as draft:
        head.save(draft / HEAD_FILE)
        manifest.write(draft)


def load_head(path: str | os.PathLike[str], manifest: Manifest) -> keras.Model:
    try:
        return keras.saving.load_model(Path(path, HEAD_FILE), compile=False, safe_mode=True)
    except (TypeError, ValueError, ImportError) as error:
        raise InputError(
            f"Cannot load the head {manifest.head!r} of {path}. If it has classes of its own, "
            "and you trust their code, import their module first or name it with --head-module "
            f"(the model says: {manifest.head_module!r}). Keras said: {str(error)[:200]}"
        ) from error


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
