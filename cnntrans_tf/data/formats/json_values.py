"""JSON's values one at a time, from JSON Lines or from a top-level list of any length.

`json` decodes each. Streaming parsers such as ijson refuse the NaN that Python writes, or respell
numbers, so this only finds where the next value starts.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from cnntrans_tf.data import limits
from cnntrans_tf.data.content import Content
from cnntrans_tf.data.table import Number
from cnntrans_tf.errors import InputError

_DECODER = json.JSONDecoder(
    parse_int=Number,
    parse_float=Number,
    # Python writes a missing value as NaN, which JSON does not have.
    parse_constant=lambda name: None if name == "NaN" else name,
    strict=False,
)
_SPACE = re.compile(r"[\s\ufeff\x1a]*")
_LONGEST_TOKEN = 12  # An error this near the end of the text may only be a value cut short.


class JsonValues:
    """Iterates over the values, each with the line that it starts on."""

    def __init__(self, content: Content) -> None:
        self._source, self._chunks = content.source, content.chunks()
        self._text, self._place, self._line = "", 0, 1
        self.is_list = self._peek() == "["

    def __iter__(self) -> Iterator[tuple[int, Any]]:
        if self.is_list:
            self._place += 1
        while (mark := self._peek()) and not (self.is_list and mark == "]"):
            yield self._line, self._value()
            if (mark := self._peek()) == ",":
                self._place += 1
            elif self.is_list and mark not in ("]", ""):
                raise self._error("a comma is missing")
        if self.is_list:
            self._place += 1
            if not mark or self._peek():
                raise self._error("there is more after the list" if mark else "the list never ends")

    def _peek(self) -> str:
        """Moves to the next character that is not a space, and returns it."""
        while True:
            self._move(_SPACE.match(self._text, self._place).end())  # type: ignore[union-attr]
            if self._place < len(self._text) or not self._extend():
                return self._text[self._place : self._place + 1]

    def _move(self, end: int) -> None:
        self._line += self._text.count("\n", self._place, end)
        self._place = end

    def _extend(self) -> bool:
        """Doubles what is at hand, so that decoding a long value again and again stays linear."""
        parts = [self._text[self._place :]]
        if len(parts[0]) > limits.MAX_JSON_VALUE:
            raise InputError(
                f"{self._where}: one JSON value is longer than the limit of "
                f"{limits.MAX_JSON_VALUE:,} characters. Write one object on each line."
            )
        added = 0
        for chunk in self._chunks:
            parts.append(chunk)
            if (added := added + len(chunk)) > len(parts[0]):
                break
        self._text, self._place = "".join(parts), 0
        return added > 0

    def _value(self) -> Any:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._place)
            except RecursionError:
                raise self._too_deep() from None
            except json.JSONDecodeError as error:
                left, open_string = len(self._text) - error.pos, "Unterminated" in error.msg
                if open_string:
                    limits.check_field(left, self._where)
                if (open_string or left < _LONGEST_TOKEN) and self._extend():
                    continue
                if left > _LONGEST_TOKEN or self.is_list:
                    self._line += error.doc.count("\n", self._place, error.pos)
                raise self._error(error.msg.removesuffix(" at")) from error
            size = end - self._place
            if isinstance(value, Number) and len(self._text) - end < 3 and self._extend():
                continue
            end = self._place + size
            brackets = sum(self._text.count(mark, self._place, end) for mark in "[{")
            if brackets > limits.MAX_NESTING or size > limits.MAX_FIELD:
                self._check(value)
            self._move(end)
            return value

    def _check(self, value: Any) -> None:
        level = [value]
        for _ in range(limits.MAX_NESTING + 1):
            longest = max((len(item) for item in level if isinstance(item, str)), default=0)
            limits.check_field(longest, self._where)
            parents = [item for item in level if isinstance(item, list | dict)]
            level = [
                x for item in parents for x in (item.values() if isinstance(item, dict) else item)
            ]
        if parents:
            raise self._too_deep()

    @property
    def _where(self) -> str:
        return f"{self._source}, line {self._line}"

    def _too_deep(self) -> InputError:
        return InputError(
            f"{self._where}: JSON is nested deeper than the limit of {limits.MAX_NESTING} levels. "
            "Give each row as one flat object."
        )

    def _error(self, reason: str) -> InputError:
        return InputError(
            f"{self._where}: not JSON ({reason}). Write a list of objects, or one object on each "
            'line, such as {"text": "...", "label": "..."}.'
        )
