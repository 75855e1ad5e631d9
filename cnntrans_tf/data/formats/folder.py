"""A folder for each class, with a file for each text."""

import functools
from collections.abc import Iterator
from pathlib import Path

from cnntrans_tf.data import limits
from cnntrans_tf.data.column_guesses import SPLITS
from cnntrans_tf.data.content import Content
from cnntrans_tf.data.table import Guesses, Table
from cnntrans_tf.errors import InputError

_SYSTEM_FILES = {"thumbs.db", "desktop.ini", "__macosx"}
_TABLES = {".csv", ".tsv", ".jsonl", ".parquet", ".xlsx"}
_NO_CLASS = {"unsup", "unsupervised", "unlabeled", "unlabelled"}


def open_folder(path: Path, encoding: str | None) -> Table:
    """A file that is in no class's folder has no label."""
    entries = _entries(path)
    folders = [entry for entry in entries if entry.is_dir()]
    if {"train"} < {folder.name.lower() for folder in folders} <= {*SPLITS, *_NO_CLASS}:
        raise InputError(f"{path} holds splits, not classes. Give one, such as {path / 'train'}.")
    files = list(_files(entries, {path.resolve()}))
    if not files:
        raise InputError(f"{path} is empty. It needs a folder for each class, with text files.")
    if table := next((file for file in files if file.suffix.lower() in _TABLES), None):
        raise InputError(f"{path} holds a table, not a file for each text. Give {table} itself.")
    names = [file.relative_to(path) for file in files]
    guesses = Guesses(str(path))
    for folder in folders:
        if folder.name.lower() in _NO_CLASS:
            guesses.report(f"taking the texts in {folder.name!r} to have no label.")

    rows = []
    for file, name in zip(files, names, strict=True):
        text = ""
        for chunk in Content(file, encoding).chunks():
            text += chunk
            limits.check_field(len(text), str(file))
        is_labelled = len(name.parts) > 1 and name.parts[0].lower() not in _NO_CLASS
        label = name.parts[0] if is_labelled else ""
        rows.append({"path": name.as_posix(), "text": text.rstrip("\r\n"), "label": label})
    read = functools.partial(enumerate, rows, 1)
    roles = {"text": ["text"], "label": ["label"]}
    places = list(map(str, names))
    return Table(guesses, "folder", list(rows[0]), read, "file", roles=roles, names=places)


def _entries(folder: Path) -> list[Path]:
    entries = sorted(folder.iterdir())
    return [e for e in entries if e.name[0] != "." and e.name.lower() not in _SYSTEM_FILES]


def _files(entries: list[Path], parents: set[Path]) -> Iterator[Path]:
    for entry in entries:
        if entry.is_file() or not entry.exists():  # A broken link is named when it is read.
            yield entry
        elif entry.is_dir() and entry.resolve() not in parents:
            yield from _files(_entries(entry), parents | {entry.resolve()})
