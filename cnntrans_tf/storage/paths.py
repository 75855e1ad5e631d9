"""Local and remote paths, and whether one may be written."""

import contextlib
import os
import re
import urllib.parse
from pathlib import Path

import fsspec
from upath import UPath

from cnntrans_tf.errors import InputError

PathLike = str | os.PathLike[str]
AnyPath = Path | UPath
_ADDRESS = re.compile(r"([a-zA-Z][a-zA-Z0-9+.-]+):/(/?)")


def any_path(path: PathLike | UPath) -> AnyPath:
    """A local path, or an address such as `gs://bucket/cache`."""
    name = _as_written(path)
    if not is_remote(name):
        return local_path(name).absolute()
    try:
        address = UPath(re.sub("^ram:", "memory:", name))  # TensorFlow's name for it.
        fsspec.get_filesystem_class(address.protocol)
    except ImportError as error:
        raise InputError(f"Cannot open {path}: {error}. Or give a folder.") from None
    except ValueError as error:
        raise InputError(
            f"Cannot open {path}: {error}. Give a folder or a gs:// address."
        ) from None
    return address


def local_path(path: PathLike) -> Path:
    """For all that must be on a disk. `file://` is such a place, and other addresses are not."""
    name = _as_written(path)
    if not _ADDRESS.match(name):
        return Path(os.path.expanduser(name))
    address = urllib.parse.urlsplit(name)
    if address.scheme == "file" and address.netloc in ("", "localhost"):
        return Path(urllib.parse.unquote(name.removeprefix(f"file://{address.netloc}")))
    raise InputError(
        f"Cannot use {name}: only the cache and TensorBoard's logs may be remote. Give a local "
        "path, or one where the store is mounted, and copy the files to or from there."
    )


def is_remote(path: PathLike) -> bool:
    name = _as_written(path)
    return bool(_ADDRESS.match(name)) and not name.startswith("file:")


def _as_written(path: PathLike | UPath) -> str:
    """`pathlib` turns `gs://a` into `gs:/a`, and `file:///a` into `file:/a`."""

    def start(match: re.Match[str]) -> str:
        scheme = match[1].lower()
        return "file:///" if scheme == "file" and not match[2] else f"{scheme}://"

    name = str(path) if isinstance(path, UPath) else os.fspath(path)
    return start(match) + name[match.end() :] if (match := _ADDRESS.match(name)) else name


def check_writable(path: AnyPath, advice: str = "Choose another place.") -> None:
    """Refuses a path that could not be created, so that no long work ends in that failure."""
    if not isinstance(path, Path):
        return  # Only a write can tell.
    folder = next((parent for parent in path.absolute().parents if parent.exists()), path)
    if not folder.is_dir():
        raise InputError(f"Cannot write {path}: {folder} is a file. {advice}")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write {path}: {folder} is read-only. {advice}")
    check_unprotected(path)


def check_unprotected(path: Path) -> None:
    """A rename would replace it all the same, and so would root."""
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        if not path.stat().st_mode & 0o222 or (not os.access(path, os.W_OK) and path.exists()):
            raise InputError(
                f"Cannot replace {path}: it is write-protected. Choose another place, or allow "
                "writing with chmod."
            )
