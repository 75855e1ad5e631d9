"""One text on each line: alone, after its label, or with fastText's `__label__` words."""

import functools
import re
from collections.abc import Iterator, Set

from cnntrans_tf.data.column_guesses import repeats
from cnntrans_tf.data.content import Content
from cnntrans_tf.data.dialect import Dialect
from cnntrans_tf.data.formats.delimited import QUOTED, head_lines
from cnntrans_tf.data.table import Row, Table

_PREFIX = "__label__"
_WORD = re.compile(rf'"?{_PREFIX}("[^"]*"|(?:(?!{_PREFIX})\S)+)\s*')
# A first word such as `news:sport`, `card_lost` or `4`, which no sentence starts with.
_CODE = re.compile(r"[^\W_]+([:_][^\W_]+)+|-?\d{1,3}")
_MIN_LINES = 6


def is_fasttext(head: list[str]) -> bool:
    """A table's header, above labels in fastText's form, has none itself."""
    lines = [line for line in head if line.strip()]
    is_labelled = [_PREFIX in line for line in lines]
    return sum(is_labelled) > len(lines) / 2 and (is_labelled[0] or " " in lines[0].strip())


def is_label_first(head: list[str]) -> bool:
    words = [line.split(maxsplit=1)[0] for line in head if line.strip()]
    coded = all(_CODE.fullmatch(word[:100]) for word in words)
    return len(words) >= _MIN_LINES and coded and repeats(words) and len(set(words)) > 1


def open_plain(content: Content, dialect: Dialect, expected: Set[str]) -> Table:
    kind = str(dialect.format)
    parse = _label_first if kind == "label-first" else lambda line: {"text": line}
    if kind == "fasttext":
        parse = functools.partial(_fasttext, _label_pattern(head_lines(content)))

    def read() -> Iterator[tuple[int, Row]]:
        for number, line in enumerate(content.lines(), 1):
            yield number, parse(line.rstrip("\r\n"))

    columns = list(parse(""))
    roles = {name: [name] for name in columns}
    return Table(content.guesses, kind, columns, read, release=content.release, roles=roles)


def _label_pattern(head: list[str]) -> re.Pattern[str]:
    """A label ends at a space, unless every line has a tab or a comma between it and the text."""
    lines = [line.rstrip("\r\n") for line in head if _PREFIX in line]
    for mark in "\t,":
        name = rf"(?:(?!{_PREFIX})[^{mark}])+"
        pattern = re.compile(rf'{mark}?"?{_PREFIX}({name})(?:{mark} *|(?={_PREFIX})|$)')
        labels = [label.strip() for line in lines for label in pattern.findall(line)]
        are_names = repeats(labels) or not any(" " in label for label in labels)
        if are_names and all(pattern.sub("", line).strip() for line in lines):
            return pattern
    return _WORD


def _fasttext(pattern: re.Pattern[str], line: str) -> Row:
    """doccano quotes a whole line that holds a comma, and adds its users' comments."""
    line = _unquoted(line).partition(" __comment__")[0]
    labels = [label.strip(' ,"') for label in pattern.findall(line)]
    text = pattern.sub("", line).strip()
    text = text if pattern is _WORD or "\t" in line else _unquoted(text)
    return {"text": text, "label": labels if len(labels) > 1 else "".join(labels)}


def _unquoted(text: str) -> str:
    return text[1:-1].replace('""', '"') if QUOTED.fullmatch(text) else text


def _label_first(line: str) -> Row:
    label, text, *_ = [*line.split(maxsplit=1), "", ""]
    return {"text": text, "label": label}
