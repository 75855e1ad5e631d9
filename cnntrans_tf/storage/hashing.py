"""SHA-256 of files and of settings."""

import hashlib

from cnntrans_tf.storage.atomic import to_json
from cnntrans_tf.storage.paths import AnyPath


def file_digest(path: AnyPath) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()  # type: ignore[call-overload]


def version_of(path: AnyPath) -> tuple[float, ...]:
    """It changes whenever the file is written, so it can key what is known of the content."""
    facts = path.stat()
    return facts.st_size, facts.st_mtime, getattr(facts, "st_ctime_ns", 0)


def digest(value: object) -> str:
    """A short hash of anything that `to_json` can write."""
    return hashlib.sha256(to_json(value, sort_keys=True).encode()).hexdigest()[:32]
