"""The bytes of a file or a pipe, unpacked and decoded, from the start as often as needed."""

import bz2
import codecs
import contextlib
import functools
import gzip
import io
import itertools
import logging
import lzma
import re
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from cnntrans_tf.data import limits
from cnntrans_tf.data.encodings import find_encoding
from cnntrans_tf.data.table import Guesses
from cnntrans_tf.errors import InputError

PACKINGS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_SIGNATURES = {".gz": rb"\x1f\x8b", ".bz2": rb"BZh\d1AY&SY", ".xz": rb"\xfd7zXZ\0"}
_BLOCK = 2**18


def suffix(path: Path) -> str:
    """The ending that names the format, also under a packing's.

    >>> suffix(Path("Data.TSV.gz"))
    '.tsv'
    """
    name = Path(path.name.lower())
    return Path(name.stem).suffix if name.suffix in PACKINGS else name.suffix


class Content:
    """`path` is a file, a pipe, or `-` for standard input.

    What is read of a pipe is kept, so that it can be read again. With `streaming`, guesses rest on
    its start alone, and `release` ends the keeping.
    """

    def __init__(self, path: Path, encoding: str | None = None, streaming: bool = False) -> None:
        self.path = path
        self.source = "standard input" if str(path) == "-" else str(path)
        self.guesses = Guesses(self.source)
        self._encoding = encoding
        self._pipe: _Pipe | None = None
        with self._errors():
            if str(path) == "-" or not path.is_file():
                self._pipe = _Pipe(sys.stdin.buffer if str(path) == "-" else path.open("rb"))
        self.release = self._pipe.release if self._pipe and streaming else None
        self.start = next(self.blocks(), b"")

    def blocks(self) -> Iterator[bytes]:
        with self._errors(), self._open() as stored:
            first = stored.peek(10)
            packing = next((k for k, mark in _SIGNATURES.items() if re.match(mark, first)), None)
            stream, size = PACKINGS[packing](stored) if packing else stored, 0
            while block := stream.read(_BLOCK):
                size += len(block)
                limits.check_expansion(size, stored.tell(), self.source)
                yield block

    def seekable(self) -> BinaryIO:
        """For formats whose index is at the end."""
        if self._pipe is None and self.path.suffix.lower() not in PACKINGS:
            return self.path.open("rb")
        return io.BytesIO(b"".join(self.blocks()))

    @functools.cached_property
    def encoding(self) -> str:
        # This pass also refuses a file that expands too far, before any row is kept.
        found, sure = find_encoding(itertools.islice(self.blocks(), 1 if self.release else None))
        if self._encoding:
            return self._encoding
        if found is None:
            raise InputError(
                f"{self.source} is not text. Give CSV, TSV, JSON, Parquet, an Excel workbook or "
                "lines of text, or name its encoding with --encoding."
            )
        if not sure:
            self.guesses.report(f"not UTF-8, so read as {found}. --encoding names another.")
        elif found != "utf-8":
            self.guesses.report(f"read as {found}.", logging.INFO)
        return found

    def chunks(self) -> Iterator[str]:
        decoder, line = codecs.getincrementaldecoder(self.encoding)(), 1
        for number, block in enumerate(itertools.chain(self.blocks(), [b""])):
            try:
                text = decoder.decode(block, final=not block)
            except UnicodeError as error:
                good = getattr(error, "object", b"")[: getattr(error, "start", 0)]
                line += _line_ends(good.decode(self.encoding, "ignore"))
                raise InputError(
                    f"{self.source}, line {line}: not {self.encoding.upper()} text. Repair that "
                    "line, or name the file's encoding with --encoding."
                ) from error
            line += _line_ends(text)
            yield text if number else text.lstrip("\ufeff")

    def lines(self) -> Iterator[str]:
        """Lines with their ends. A lone CR ends one only in a file whose first line ends so."""
        rest, newline, count = "", None, 0
        for chunk in self.chunks():
            text = rest + chunk
            if newline is None and (end := re.search(r"\r*\n|\r(?=[^\r\n])", text)):
                newline = "" if end[0] == "\r" else "\n"
            *lines, rest = io.StringIO(text, newline=newline or "").readlines() or [""]
            limits.check_field(
                max(map(len, [*lines[:1], rest])), f"{self.source}, line {count + 1}"
            )
            count += len(lines)
            yield from lines
        if rest.strip("\x1a"):  # DOS's mark for the end of a file.
            yield rest

    def _open(self) -> io.BufferedReader:
        return io.BufferedReader(_Replay(self._pipe)) if self._pipe else self.path.open("rb")

    @contextlib.contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise InputError(f"There is no file {self.source}. Check the path.") from None
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            if getattr(error, "strerror", None):
                raise InputError(f"Cannot read {self.source}: {error}. Check the file.") from error
            raise InputError(
                f"{self.source} is a damaged compressed file ({error}). Get it again."
            ) from error


def _line_ends(text: str) -> int:
    return text.count("\n") or text.count("\r")


class _Pipe:
    def __init__(self, stream: BinaryIO) -> None:
        self.stream = stream
        self.kept = bytearray()
        self.keeping = True

    def release(self) -> None:
        self.keeping = False


class _Replay(io.RawIOBase):
    """What was kept of a pipe, and then the rest of it."""

    def __init__(self, pipe: _Pipe) -> None:
        self._pipe = pipe
        self._position = 0

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = self._pipe.kept[self._position : self._position + len(buffer)]
        if not data:
            data = bytearray(self._pipe.stream.read(len(buffer)))
            if self._pipe.keeping:
                self._pipe.kept += data
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
