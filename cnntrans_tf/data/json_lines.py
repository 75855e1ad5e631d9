"""JSON Lines, with numbers kept as they were written: a label `1.10` is not `1.1`."""

import io
import json
from typing import Any

from cnntrans_tf.errors import InputError


class _Number(str):
    """A JSON number's spelling."""


_DECODER = json.JSONDecoder(
    parse_int=_Number,
    parse_float=_Number,
    # Python writes a missing value as NaN, which JSON does not have.
    parse_constant=lambda name: None if name == "NaN" else name,
)


def parse(content: str, source: str) -> tuple[list[str], list[dict[str, Any]], list[int]]:
    """Every key that occurs, the rows, and each row's line."""
    rows, lines = [], []
    advice = 'Write one object on each line, such as {"text": "...", "label": "..."}.'
    for number, line in enumerate(io.StringIO(content, newline=""), start=1):
        if not line.strip():
            continue
        try:
            row = _DECODER.decode(line)
        except (ValueError, RecursionError) as error:
            reason = getattr(error, "msg", "nested too deeply")
            raise InputError(f"{source}, line {number}: not JSON ({reason}). {advice}") from error
        if not isinstance(row, dict):
            raise InputError(f"{source}, line {number}: not a JSON object. {advice}")
        rows.append(row)
        lines.append(number)
    return list(dict.fromkeys(key for row in rows for key in row)), rows, lines


def dumps(value: Any) -> str:
    if isinstance(value, _Number):
        return str(value)
    if isinstance(value, dict):
        return "{" + ", ".join(f"{dumps(k)}: {dumps(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(dumps, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


def as_text(value: Any) -> str:
    if value is None:
        return ""
    return str(value) if isinstance(value, str) else dumps(value)
