"""One text on each line: alone, after its label, or with fastText's `__label__` words."""

import re
from collections.abc import Callable, Iterator, Set

from cnntrans_tf.data.column_names import repeats
from cnntrans_tf.data.content import Content
from cnntrans_tf.data.dialect import Dialect
from cnntrans_tf.data.table import Row, Table

_FASTTEXT = re.compile(r"(?<!\S)__label__(\S+)[ \t]*")
# A first word such as `news:sport`, `card_lost` or `4`, which no sentence starts with.
_CODE = re.compile(r"[^\W_]+([:_][^\W_]+)+|-?\d{1,3}")
_MIN_LINES = 6


def is_fasttext(head: list[str]) -> bool:
    lines = [line for line in head if line.strip()]
    return sum(bool(_FASTTEXT.search(line)) for line in lines) > len(lines) / 2


def is_label_first(head: list[str]) -> bool:
    words = [line.split(maxsplit=1)[0] for line in head if line.strip()]
    coded = all(_CODE.fullmatch(word[:100]) for word in words)
    return len(words) >= _MIN_LINES and coded and repeats(words) and len(set(words)) > 1


def open_plain(content: Content, dialect: Dialect, expected: Set[str]) -> Table:
    kind = str(dialect.format)
    parse = _PARSERS[kind]

    def read() -> Iterator[tuple[int, Row]]:
        for number, line in enumerate(content.lines(), 1):
            yield number, parse(line.rstrip("\r\n"))

    columns = list(parse(""))
    roles = {name: name for name in columns}
    return Table(content.guesses, kind, columns, read, release=content.release, roles=roles)


def _fasttext(line: str) -> Row:
    labels = _FASTTEXT.findall(line)
    text = _FASTTEXT.sub("", line).strip()
    return {"text": text, "label": labels if len(labels) > 1 else "".join(labels)}


def _label_first(line: str) -> Row:
    label, text, *_ = [*line.split(maxsplit=1), "", ""]
    return {"text": text, "label": label}


_PARSERS: dict[str, Callable[[str], Row]] = {
    "fasttext": _fasttext,
    "label-first": _label_first,
    "lines": lambda line: {"text": line},
}
