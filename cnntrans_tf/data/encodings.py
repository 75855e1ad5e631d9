"""Which encoding some bytes are in."""

import codecs
import re
from collections.abc import Iterable

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
_WIDE = ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]
# What Windows, Excel and old Macs write. Rarer ones would win on a handful of odd bytes.
_LEGACY = [f"cp{page}" for page in (*range(1250, 1259), 874, 932, 949, 850, 866)]
_LEGACY += ["mac-roman", "koi8-r", "gb18030", "big5", "euc-jp"]
_SURE = 0.05  # Below this confidence there was too little to go by.
_SAMPLE_BYTES = 100_000


def find_encoding(blocks: Iterable[bytes]) -> tuple[str | None, bool]:
    """The encoding, or None for binary data, and whether that is more than a guess.

    A file with lines in UTF-8 beside lines that are not is damaged UTF-8, and not something else.
    """
    decoder, valid = codecs.getincrementaldecoder("utf-8")(), True
    unusual, first = bytearray(), b""
    for block in blocks:
        first = first or block
        if len(unusual) < _SAMPLE_BYTES and not block.isascii():
            unusual += b"\n".join(line for line in block.splitlines() if not line.isascii()) + b"\n"
        try:
            decoder.decode(block if valid else b"")
        except UnicodeDecodeError:
            valid = False
    for mark, name in _MARKS.items():
        if first.startswith(mark):
            return name, True
    if first.count(0) > max(1, len(first) / 50) or (not valid and 0 in first):
        return _wide(first), False
    lines = [_is_utf8(line) for line in unusual.splitlines()]
    if valid or sum(lines) > len(lines) / 10:
        return "utf-8", True
    import chardet

    found = chardet.detect(bytes(unusual), include_encodings=_LEGACY)
    western = "\ufffd" not in unusual.decode("cp1252", "replace")
    if found["confidence"] < _SURE and western and not re.search(rb"[\x80-\xff]{4}", unusual):
        return "cp1252", False
    return codecs.lookup(found["encoding"]).name if found["encoding"] else None, False


def _wide(start: bytes) -> str | None:
    """With no mark, the right width and order are those that give ASCII and no NUL."""
    texts = {name: start[:4000].decode(name, "replace")[:-1] for name in _WIDE}
    name = max(texts, key=lambda name: len(re.findall("[ -~]", texts[name])))
    return None if re.search("[\0-\x08\ufffd]", texts[name]) else name


def _is_utf8(line: bytearray) -> bool:
    return "\ufffd" not in line.decode("utf-8", "replace")
