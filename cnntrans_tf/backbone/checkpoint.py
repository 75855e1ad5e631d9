"""Reading all of a checkpoint except its weights."""

import dataclasses
import functools
import hashlib
import json
import os
from pathlib import Path

import numpy as np

from cnntrans_tf.backbone.architecture import Architecture
from cnntrans_tf.backbone.families import FAMILIES, find_family
from cnntrans_tf.backbone.families.bert import Bert, UnsupportedError
from cnntrans_tf.backbone.hub import find_folder, weight_files
from cnntrans_tf.backbone.tokenizers.vocabulary import Vocabulary, load_json
from cnntrans_tf.errors import InputError
from cnntrans_tf.storage.hashing import file_digest
from cnntrans_tf.storage.paths import PathLike


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """An encoder on the local disk. `name` finds it again: a hub name, or an absolute path.

    `architecture` may have fewer layers than the `depth` that the files hold.
    """

    name: str
    folder: Path
    family: Bert
    architecture: Architecture
    vocabulary: Vocabulary = dataclasses.field(compare=False)  # The fingerprint covers it.
    fingerprint: str
    depth: int

    def cut(self, layers: int | str) -> "Checkpoint":
        """The first `layers` alone."""
        if not isinstance(layers, int | np.integer) or not 1 <= layers <= self.depth:
            raise InputError(
                f"layers must be from 1 to {self.depth} for {self.name}, or auto for train, "
                f"not {layers!r}."
            )
        shallow = dataclasses.replace(self.architecture, num_layers=int(layers))
        return dataclasses.replace(self, architecture=shallow)


def find_checkpoint(name: PathLike) -> Checkpoint:
    """Resolves a folder, a KerasHub preset or a Hugging Face name, downloading it once."""
    name = os.fspath(name)
    if name.partition(":")[0] == "auto":
        raise InputError("The backbone auto is for train. Here, name the one that train chose.")
    try:
        return _read(*find_folder(name))
    except InputError:
        raise
    except UnsupportedError as error:
        raise InputError(
            f"The backbone {name!r} {error}, which is not supported. "
            f"Use a standard model of one of the families {', '.join(FAMILIES)}."
        ) from None
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"The backbone {name!r} is incomplete or damaged ({type(error).__name__}: {error}). "
            "It needs config.json, a vocabulary, and safetensors or Keras weights."
        ) from error


def _read(name: str, folder: Path) -> Checkpoint:
    config = load_json(folder / "config.json")
    family = find_family(config)
    architecture, vocabulary = family.architecture(config), family.vocabulary(folder)
    if not (weights := weight_files(folder)):
        raise FileNotFoundError(f"no weights in {folder}")
    digests = [_digest(file, file.stat().st_size, file.stat().st_ctime_ns) for file in weights]
    identity: list[object] = [vars(architecture), vars(vocabulary.normalization)]
    identity += [vocabulary.tokens, digests]
    if vocabulary.merges:
        identity.append(vocabulary.merges)
    fingerprint = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:16]
    depth = architecture.num_layers
    return Checkpoint(name, folder, family, architecture, vocabulary, fingerprint, depth)


@functools.lru_cache(maxsize=32)
def _digest(file: Path, size: int, changed: int) -> str:
    """`size` and `changed` only key the memo, so that an edited file is read again."""
    return file_digest(file)
