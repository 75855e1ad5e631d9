"""The bytes of a file or a pipe, unpacked and decoded, from the start as often as needed."""

import codecs
import contextlib
import functools
import io
import itertools
import logging
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import chardet
from xopen import xopen

from cnntrans_tf.data import limits
from cnntrans_tf.data.table import Guesses
from cnntrans_tf.errors import InputError, option

COMPRESSIONS = (".gz", ".bz2", ".xz")
_BLOCK = 2**18
_SAMPLE_BYTES = 100_000
# Unicode, and what Windows, Excel and old Macs write. Rarer ones would win on a few odd bytes.
_ENCODINGS = ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"]
_ENCODINGS += [f"cp{page}" for page in (*range(1250, 1259), 874, 932, 949, 850, 866)]
_ENCODINGS += ["mac-roman", "koi8-r", "gb18030", "big5", "euc-jp"]


def suffix(path: Path) -> str:
    """The ending that names the format, also under a compression's.

    >>> suffix(Path("Data.TSV.gz"))
    '.tsv'
    """
    name = Path(path.name.lower())
    return Path(name.stem).suffix if name.suffix in COMPRESSIONS else name.suffix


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
        self._pipe = self._read() if str(path) == "-" or not path.is_file() else None
        self._keeping = True
        self.release = self._release if self._pipe and streaming else None
        self.start = next(self.blocks(), b"")

    def blocks(self) -> Iterator[bytes]:
        if self._pipe is None or not self._keeping:
            return self._pipe or self._read()
        self._pipe, blocks = itertools.tee(self._pipe)
        return blocks

    def seekable(self) -> BinaryIO:
        """For formats whose index is at the end."""
        if self._pipe is None and self.path.suffix.lower() not in COMPRESSIONS:
            return self.path.open("rb")
        return io.BytesIO(b"".join(self.blocks()))

    @functools.cached_property
    def encoding(self) -> str:
        # Only lines that are not ASCII tell encodings apart, and the first may be far down.
        # This pass also refuses a file that expands too far, before any row is kept.
        sample = b""
        for block in itertools.islice(self.blocks(), 1 if self.release else None):
            if len(sample) < _SAMPLE_BYTES and not block.isascii():
                sample += b"".join(line for line in block.splitlines(True) if not line.isascii())
        if self._encoding:
            return self._encoding
        found = _guess_encoding(self.start, sample)
        if found is None:
            raise InputError(
                f"{self.source} is not text. Give CSV, TSV, JSON, Parquet, an Excel workbook or "
                f"lines of text, or name its encoding with {option('encoding')}."
            )
        if found != "utf-8":
            level = logging.INFO if found.startswith("utf") else logging.WARNING
            self.guesses.report(
                f"not UTF-8, so read as {found}. {option('encoding')} names another.", level
            )
        return found

    def chunks(self) -> Iterator[str]:
        decoder = codecs.getincrementaldecoder(self.encoding)()
        line = 1
        for number, block in enumerate(itertools.chain(self.blocks(), [b""])):
            try:
                text = decoder.decode(block, final=not block)
            except UnicodeError as error:
                good = getattr(error, "object", b"")[: getattr(error, "start", 0)]
                line += _line_ends(good.decode(self.encoding, "ignore"))
                raise InputError(
                    f"{self.source}, line {line}: not {self.encoding.upper()} text. Repair that "
                    f"line, or name the file's encoding with {option('encoding')}."
                ) from error
            line += _line_ends(text)
            yield text if number else text.lstrip("\ufeff")

    def lines(self) -> Iterator[str]:
        """Lines with their ends. A lone CR ends one only in a file whose first line ends so."""
        rest = ""
        newline = None
        count = 0
        for chunk in self.chunks():
            text = rest + chunk
            if newline is None and (end := re.search(r"\r*\n|\r(?=[^\r\n])", text)):
                newline = "" if end[0] == "\r" else "\n"
            *lines, rest = io.StringIO(text, newline=newline or "").readlines() or [""]
            longest = max(map(len, [*lines[:1], rest]))
            limits.check_field(longest, f"{self.source}, line {count + 1}")
            count += len(lines)
            yield from lines
        if rest.strip("\x1a"):  # DOS's mark for the end of a file.
            yield rest

    def _release(self) -> None:
        self._keeping = False

    def _read(self) -> Iterator[bytes]:
        try:
            with contextlib.ExitStack() as stack:
                piped = str(self.path) == "-"
                file = sys.stdin.buffer if piped else stack.enter_context(self.path.open("rb"))
                stored = _Counted(file)
                size = 0
                stream = xopen(io.BufferedReader(stored), "rb", threads=0)
                while block := stream.read(_BLOCK):
                    size += len(block)
                    limits.check_expansion(size, stored.count, self.source)
                    yield block
        except InputError:
            raise
        except Exception as error:  # Each decompressor has errors of its own.
            if getattr(error, "strerror", None):
                raise InputError(f"Cannot read {self.source}: {error}. Check the file.") from error
            raise InputError(
                f"{self.source} is a damaged compressed file ({error}). Get it again."
            ) from error


class _Counted(io.RawIOBase):
    """A stream that counts its bytes, as a pipe cannot. With no name, its content alone tells
    `xopen` how it is compressed."""

    def __init__(self, stream: BinaryIO) -> None:
        self.stream = stream
        self.count = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self.stream.read(len(buffer))
        buffer[: len(data)] = data
        self.count += len(data)
        return len(data)


def _guess_encoding(start: bytes, sample: bytes) -> str | None:
    """chardet's guess, but for two cases in which it would garble the text."""
    lines = sample.decode("utf-8", "surrogateescape").split("\n")
    sound = [not re.search("[\udc80-\udcff]", line[:_SAMPLE_BYTES]) for line in lines if line]
    # UTF-8 stays so with a few control characters, and with a broken line, which is then named.
    if start.count(0) <= max(1, len(start) / 50) and 10 * sum(sound) >= len(sound):
        return "utf-8"
    found = chardet.detect(start if 0 in start else sample, include_encodings=_ENCODINGS)
    # A lone pound sign or curly quote is too little to go by.
    western = not re.search(rb"[\x80-\xff]{4}|[\x81\x8d\x8f\x90\x9d]", sample)
    if found["confidence"] < 0.05 and western:
        return "cp1252"
    return found["encoding"] and codecs.lookup(found["encoding"]).name


def _line_ends(text: str) -> int:
    return text.count("\n") or text.count("\r")
