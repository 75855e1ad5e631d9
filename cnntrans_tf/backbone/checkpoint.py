"""`Checkpoint`: an encoder's files on the local disk."""

import contextlib
import dataclasses
import hashlib
import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from cnntrans_tf.backbone.architecture import Architecture
from cnntrans_tf.backbone.config import is_auto
from cnntrans_tf.backbone.families import FAMILIES, find_family
from cnntrans_tf.backbone.family import Family
from cnntrans_tf.backbone.files import (
    UnsupportedError,
    check_not_pickled,
    load_json,
    missing_weights,
    weight_files,
)
from cnntrans_tf.backbone.hub import Location, cached_revision, locate
from cnntrans_tf.backbone.tokenizer_files import has_standard_rules, read_vocabulary
from cnntrans_tf.backbone.vocabulary import Vocabulary
from cnntrans_tf.backbone.weights import Weights
from cnntrans_tf.errors import InputError
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.storage.disk_cache import DiskCache
from cnntrans_tf.storage.hashing import file_digest, version_of
from cnntrans_tf.storage.paths import PathLike


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """An encoder on the local disk. `name` is a hub name, or an absolute path.

    `architecture` may have fewer layers than the `depth` that the files hold.
    """

    name: str
    folder: Path
    architecture: Architecture
    vocabulary: Vocabulary = dataclasses.field(compare=False)  # The fingerprint covers it.
    fingerprint: str
    depth: int
    revision: str | None = None

    @property
    def family(self) -> Family:
        return FAMILIES[self.architecture.family]

    @property
    def address(self) -> str:
        """What finds these very files again, whatever happens upstream."""
        return f"{self.name}@{self.revision}" if self.revision else self.name

    @property
    def short_address(self) -> str:
        """The name alone, if that finds the same files on this machine."""
        return self.name if self.revision in (None, cached_revision(self.name)) else self.address

    def cut(self, layers: int | str) -> "Checkpoint":
        """The first `layers` alone."""
        if not isinstance(layers, int | np.integer) or not 1 <= layers <= self.depth:
            raise InputError(
                f"layers must be from 1 to {self.depth} for {self.name}, or auto for train, "
                f"not {layers!r}."
            )
        shallow = dataclasses.replace(self.architecture, num_layers=int(layers))
        return dataclasses.replace(self, architecture=shallow)

    def read_weights(self, for_keras: bool = False) -> Weights:
        convert = self.family.convert_for_keras if for_keras else self.family.convert
        try:
            weights = convert(self)
            _check_shapes(weights, self.architecture)
        except Exception as error:  # safetensors, HDF5 and Keras each raise their own.
            raise InputError(
                f"Cannot load the weights of the backbone {self.name!r}: {error}\n"
                f"Check that the files in {self.folder} are whole and match its config.json."
            ) from error
        # Our segment 1 is always a pair's second text. It gets the row that the tokeniser asks for.
        table = weights["embeddings/segments"]
        rows = np.arange(self.architecture.num_segments)
        rows[1:2] = self.vocabulary.rules.template.second_segment
        return weights | {"embeddings/segments": table[np.minimum(rows, len(table) - 1)]}


def find_checkpoint(name: PathLike) -> Checkpoint:
    """Resolves a folder, a KerasHub preset or a Hugging Face name, downloading it once."""
    name = os.fspath(name)
    with reading_errors(name):
        location = find_files(name, _read_settings)
        return make_checkpoint(location, *_read_settings(location.folder))


def find_files(name: str, check: Callable[[Path], object]) -> Location:
    """Before any weights download, `check` gets a folder with the other files, and may refuse."""
    if is_auto(name):
        raise InputError("The backbone auto is for train. Here, name the one that train chose.")
    location = locate(name, check)
    if missing := missing_weights(location.folder):
        read_architecture(location.folder)  # If that is refused, no weights will help.
        check_not_pickled(name, [file.name for file in location.folder.iterdir()])
        raise FileNotFoundError(f"{location.folder} lacks {', '.join(missing)}")
    return location


@contextlib.contextmanager
def reading_errors(name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except UnsupportedError as error:
        raise InputError(
            f"The backbone {name!r} {error}, which is not supported. Use a model of one of the "
            f"families {', '.join(FAMILIES)}, with a WordPiece, byte-level BPE or Unigram "
            "tokeniser."
        ) from None
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"The backbone {name!r} is incomplete or damaged ({type(error).__name__}: {error}). "
            "It needs config.json, a vocabulary, and safetensors or Keras weights."
        ) from error


def read_architecture(folder: Path, **changes: int) -> Architecture:
    config = load_json(folder / "config.json") | changes
    return find_family(config).architecture(config)


def _check_shapes(weights: Weights, sizes: Architecture) -> None:
    expected = {
        "embeddings/ids": (sizes.vocabulary_size, sizes.hidden_dim),
        "embeddings/positions": (sizes.max_sequence_length, sizes.hidden_dim),
        "0/expand/kernel": (sizes.hidden_dim, sizes.intermediate_dim),
    }
    for name, shape in expected.items():
        if weights[name].shape != shape:
            raise ValueError(f"{name} has the shape {weights[name].shape}, not {shape}")


def _read_settings(folder: Path) -> tuple[Architecture, Vocabulary]:
    architecture = read_architecture(folder)
    vocabulary = read_vocabulary(folder, architecture.family)
    size = architecture.vocabulary_size
    if beyond := [token.content for token in vocabulary.rules.added if token.id >= size]:
        log.warning(f"{folder} has no embedding for its added tokens {beyond}. They are not used.")
        added = tuple(token for token in vocabulary.rules.added if token.id < size)
        rules = dataclasses.replace(vocabulary.rules, added=added)
        vocabulary = dataclasses.replace(vocabulary, rules=rules)
    return architecture, vocabulary


def make_checkpoint(
    location: Location, architecture: Architecture, vocabulary: Vocabulary
) -> Checkpoint:
    """What stored caches and models did not have joins the fingerprint only where it is used."""
    sizes = architecture.sizes()
    digests = list(map(_digest, weight_files(location.folder)))
    identity: list[object] = [sizes, vars(vocabulary.normalization), vocabulary.tokens, digests]
    if vocabulary.merges:
        identity.append(vocabulary.merges)
    if not has_standard_rules(vocabulary):
        identity += [vars(vocabulary.rules), vocabulary.scores]
    fingerprint = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:16]
    name, folder, revision = location
    depth = architecture.num_layers
    return Checkpoint(name, folder, architecture, vocabulary, fingerprint, depth, revision)


def _digest(file: Path) -> str:
    return DiskCache("digests", [str(file), version_of(file)]).read_or(lambda: file_digest(file))
