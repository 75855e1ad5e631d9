"""Replacing a folder while other processes read or replace it, with no lock.

A writer renames the old folder to a hidden name, and then its draft to the path. So the path or a
hidden folder is whole at every moment, even after a kill. A reader takes whichever is there.
"""

import contextlib
import errno
import functools
import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from cnntrans_tf.errors import InputError
from cnntrans_tf.storage.atomic import flush, remove_tree, scratch
from cnntrans_tf.storage.paths import check_unprotected, check_writable

T = TypeVar("T")


def read_folder(path: Path, read: Callable[[Path], T]) -> T:
    """`read(folder)`. If that fails while the folder is replaced, it runs again."""
    while True:
        before = _current(path)
        try:
            return read(before[0])
        except (OSError, InputError):
            if _current(path) == before:
                raise


@contextlib.contextmanager
def atomic_folder(path: Path, ours: Sequence[str]) -> Iterator[Path]:
    """Yields an empty folder, which replaces `path` if the block succeeds.

    Whatever the old folder holds beside the patterns in `ours` is the user's, and stays.
    """
    path = path.resolve()
    with scratch(path.parent) as draft:
        draft.mkdir()
        yield draft
        read_folder(path, functools.partial(_copy_others, path, draft, ours))
        flush(draft)
        _swap(draft, path)


def check_replaceable(path: Path, description: str, kind: str, noun: str) -> None:
    """Refuses `path` unless it is new, empty, or has a JSON `description` of the format `kind`."""

    def check(folder: Path) -> None:
        check_writable(path)
        if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
            return
        with contextlib.suppress(OSError, json.JSONDecodeError, UnicodeError, KeyError, TypeError):
            if json.loads((folder / description).read_bytes())["format"] == kind:
                return check_unprotected(folder / description)
        raise InputError(f"{path} exists and is not {noun}. Choose another place, or move it away.")

    if Path.cwd().is_relative_to(path.resolve()):
        raise InputError(f"Cannot replace {path} while working inside it. Name a new folder.")
    read_folder(path, check)


def _swap(draft: Path, path: Path) -> None:
    aside = None
    try:
        while True:
            # Only what was set aside before this folder lands is sure to be older than it.
            older = set(_versions(path)) - {path}
            try:
                os.replace(draft, path)
                break
            except OSError as error:
                if error.errno not in (errno.EEXIST, errno.ENOTEMPTY):
                    raise
            aside = path.with_name(f".{path.name}.previous-{uuid.uuid4().hex}")
            with contextlib.suppress(FileNotFoundError):  # Another writer has just moved it.
                os.replace(path, aside)
    except BaseException:
        if aside:
            with contextlib.suppress(OSError):
                os.replace(aside, path)
        raise
    for folder in older:
        with contextlib.suppress(OSError):
            os.replace(folder, draft)  # No reader may find it half removed.
            remove_tree(draft)


def _copy_others(path: Path, draft: Path, ours: Sequence[str], folder: Path) -> None:
    before = _identity(folder)
    for entry in folder.iterdir() if before else []:
        if any(entry.match(pattern) for pattern in ours):
            continue
        remove_tree(copy := draft / entry.name)  # From an earlier try.
        if entry.is_dir() and not entry.is_symlink():
            shutil.copytree(entry, copy, symlinks=True)
        else:
            shutil.copy2(entry, copy, follow_symlinks=False)
    if _current(path) != (folder, before):  # The listing may have been cut short.
        raise FileNotFoundError(f"{path} changed while it was copied. Save again.")


def _current(path: Path) -> tuple[Path, tuple[int, int] | None]:
    """The folder that stands for `path` now, and its identity, which is None if there is none."""
    place = path.resolve()
    while not (identity := _identity(place)):
        # One listing sees the folder under one name or the other. Two looks could miss both.
        if not (versions := _versions(place)):
            return path, None
        found = [(identity, folder) for folder in versions if (identity := _identity(folder))]
        if found and place not in versions:
            identity, newest = max(found)
            return newest, identity
    return path, identity


def _identity(folder: Path) -> tuple[int, int] | None:
    try:
        facts = folder.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return facts.st_ctime_ns, facts.st_ino


def _versions(path: Path) -> list[Path]:
    """`path` if it is there, and whatever has been set aside from it."""
    aside = f".{path.name}.previous"
    found = path.parent.iterdir() if path.parent.is_dir() else []
    return [entry for entry in found if entry == path or entry.name.startswith(aside)]
