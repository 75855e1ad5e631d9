"""Local and remote paths, and whether one may be written."""

import contextlib
import json
import os
import re
from pathlib import Path

from upath import UPath

from cnntrans_tf.errors import InputError

PathLike = str | os.PathLike[str]
AnyPath = Path | UPath


def any_path(path: PathLike | UPath) -> AnyPath:
    """A local path, or an address such as `gs://bucket/cache`."""
    name = str(path) if isinstance(path, UPath) else os.fspath(path)
    if not re.match(r"[a-z][a-z0-9]+://", name):
        return Path(name).expanduser().absolute()
    try:
        address = UPath(re.sub("^ram:", "memory:", name))  # TensorFlow's name for it.
        return Path(address.path) if address.protocol == "file" else address
    except ValueError as error:
        raise InputError(
            f"Cannot open {path}: {error}. Give a folder or a gs:// address."
        ) from None


def check_writable(path: AnyPath) -> None:
    """Refuses a path that could not be created, so that no long work ends in that failure."""
    if not isinstance(path, Path):
        return  # Only a write can tell.
    folder = next((parent for parent in path.absolute().parents if parent.exists()), path)
    if not folder.is_dir():
        raise InputError(f"Cannot write {path}: {folder} is a file. Choose another place.")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write {path}: {folder} is read-only. Choose another place.")


def check_replaceable(path: Path, description: str, kind: str, noun: str) -> None:
    """Refuses `path` unless it is new, empty, or has a JSON `description` of the format `kind`."""
    check_writable(path)
    if Path.cwd().is_relative_to(path.resolve()):
        raise InputError(f"Cannot replace {path} while working inside it. Name a new folder.")
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        if json.loads((path / description).read_bytes())["format"] == kind:
            return
    raise InputError(f"{path} exists and is not {noun}. Choose another place, or move it away.")
