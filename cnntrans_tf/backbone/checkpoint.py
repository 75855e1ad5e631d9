"""Reading all of a checkpoint except its weights."""

import contextlib
import dataclasses
import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from cnntrans_tf.backbone.architecture import Architecture
from cnntrans_tf.backbone.config import is_auto
from cnntrans_tf.backbone.families import FAMILIES, find_family
from cnntrans_tf.backbone.families.bert import Bert
from cnntrans_tf.backbone.files import (
    UnsupportedError,
    check_not_pickled,
    load_json,
    missing_weights,
    weight_files,
)
from cnntrans_tf.backbone.hub import Location, cached_revision, locate
from cnntrans_tf.backbone.tokenizers import reading
from cnntrans_tf.backbone.tokenizers.vocabulary import Vocabulary
from cnntrans_tf.errors import InputError
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.storage.hashing import file_digest, version_of
from cnntrans_tf.storage.notes import Note
from cnntrans_tf.storage.paths import PathLike


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """An encoder on the local disk. `name` is a hub name, or an absolute path.

    `architecture` may have fewer layers than the `depth` that the files hold.
    """

    name: str
    folder: Path
    family: Bert
    architecture: Architecture
    vocabulary: Vocabulary = dataclasses.field(compare=False)  # The fingerprint covers it.
    fingerprint: str
    depth: int
    revision: str | None = None
    has_weights: bool = True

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


def find_checkpoint(name: PathLike, fingerprint: str | None = None) -> Checkpoint:
    """Resolves a folder, a KerasHub preset or a Hugging Face name, downloading it once.

    Release 0.1 misread some checkpoints, and a model that it trained needs the same reading. Such
    a model's `fingerprint` selects that.
    """
    name = os.fspath(name)
    if is_auto(name):
        raise InputError("The backbone auto is for train. Here, name the one that train chose.")
    with reading_errors(name):
        location = locate(name, _read_architecture if fingerprint else _read_settings)
        if missing := missing_weights(location.folder):
            _read_architecture(location.folder)  # If that is refused, no weights will help.
            check_not_pickled(name, [file.name for file in location.folder.iterdir()])
            raise FileNotFoundError(f"{location.folder} lacks {', '.join(missing)}")
        if fingerprint is None:
            return _checkpoint(location, *_read_settings(location.folder))
        try:
            found = _checkpoint(location, *_read_settings(location.folder))
        except UnsupportedError:
            if earlier := _as_in_release_0_1(location, fingerprint):
                return earlier
            raise
        if found.fingerprint == fingerprint:
            return found
        return _as_in_release_0_1(location, fingerprint) or found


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


def _read_architecture(folder: Path, **changes: int) -> tuple[Bert, Architecture]:
    config = load_json(folder / "config.json") | changes
    family = find_family(config)
    return family, family.architecture(config)


def _read_settings(folder: Path) -> tuple[Bert, Architecture, Vocabulary]:
    family, architecture = _read_architecture(folder)
    vocabulary, size = reading.read_vocabulary(folder, family.name), architecture.vocabulary_size
    if beyond := [token.content for token in vocabulary.rules.added if token.id >= size]:
        log.warning(f"{folder} has no embedding for its added tokens {beyond}. They are not used.")
        added = tuple(token for token in vocabulary.rules.added if token.id < size)
        rules = dataclasses.replace(vocabulary.rules, added=added)
        vocabulary = dataclasses.replace(vocabulary, rules=rules)
    return family, architecture, vocabulary


def _as_in_release_0_1(location: Location, fingerprint: str) -> Checkpoint | None:
    try:
        family, architecture = _read_architecture(location.folder, pad_token_id=1)
        vocabulary = reading.read_plain_vocabulary(location.folder, family.name)
    except (OSError, ValueError, KeyError):
        return None
    earlier = _checkpoint(location, family, architecture, vocabulary)
    if earlier.fingerprint != fingerprint:
        return None
    log.warning(
        f"Release 0.1 did not follow all the settings of {location.name}. This model keeps the "
        "reading that it was trained with. Train it again to have the right one."
    )
    return earlier


def _checkpoint(
    location: Location, family: Bert, architecture: Architecture, vocabulary: Vocabulary
) -> Checkpoint:
    """What stored caches and models did not have joins the fingerprint only where it is used."""
    files, sizes = weight_files(location.folder), dataclasses.asdict(architecture)
    digests = list(map(_digest, files))
    if not architecture.relative_buckets:
        del sizes["relative_buckets"]
    identity: list[object] = [sizes, vars(vocabulary.normalization), vocabulary.tokens, digests]
    if vocabulary.merges:
        identity.append(vocabulary.merges)
    if not reading.has_standard_rules(vocabulary):
        identity += [vars(vocabulary.rules), vocabulary.scores]
    fingerprint = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:16]
    name, folder, revision = location
    depth = architecture.num_layers
    return Checkpoint(name, folder, family, architecture, vocabulary, fingerprint, depth, revision)


def _digest(file: Path) -> str:
    return Note("digests", [str(file), version_of(file)]).read_or(lambda: file_digest(file))
