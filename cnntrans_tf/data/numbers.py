"""Numbers as people write them: with a decimal comma, thousands apart, a currency or a per cent."""

import math
import re
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from cnntrans_tf.data.labels import folded
from cnntrans_tf.data.table import Number, as_text
from cnntrans_tf.errors import InputError, option

_MAX_GRADES = 21  # From 0 to 10 in halves.
_MISSING = {"", "na", "n/a", "nan", "null", "none", "-", "?"}
_AROUND = re.compile(r"[$€£¥%]|^\s+|\s+$")
_FORMS = {
    point: re.compile(
        rf"[-+]?(\d+|[1-9]\d{{0,2}}(?:[{others}\s'\u2019]\d{{3}})+|(?=[{point}]\d))"
        rf"(?:[{point}](\d*))?(e[-+]?\d+)?",
        re.IGNORECASE,
    )
    for point, others in {".": ",", ",": "."}.items()
}


def as_number(text: str, point: str = ".") -> float | None:
    """NaN for a missing one, and None for what is no number with that decimal `point`.

    >>> as_number("$1,200.5"), as_number("1.200,5", ","), as_number("45 %"), as_number("1,5")
    (1200.5, 1200.5, 0.45, None)
    """
    if text.strip().casefold() in _MISSING:
        return math.nan
    plain = _AROUND.sub("", text[:100]).strip().replace("\u2212", "-")
    if not _FORMS[point].fullmatch(plain):
        return None
    number = float(re.sub(rf"[^-+\deE{point}]", "", plain).replace(point, "."))
    return (number / 100 if "%" in text else number) if math.isfinite(number) else None


def decimal_point(texts: Iterable[str]) -> str | None:
    """The one under which most are numbers. None if they could all be `1,234`, read either way."""
    distinct = set(texts)
    readings = {point: [as_number(text, point) for text in distinct] for point in _FORMS}
    unread = {point: numbers.count(None) for point, numbers in readings.items()}
    if unread["."] != unread[","]:
        return min(unread, key=unread.__getitem__)
    has_commas = any("," in text for text in distinct)
    if any(re.fullmatch(r"\D*\d{3}\D*", text) for text in distinct):  # Then 1,234 is a greater one.
        return "." if has_commas or not any("." in text for text in distinct) else ","
    return None if has_commas and not unread["."] else "."


def read_numbers(cells: Sequence[object], place: Callable[[int], str]) -> np.ndarray:
    """A column of labels, all written one way."""
    texts = [as_text(cell) for cell in cells]
    is_typed = all(isinstance(cell, Number | int | float) for cell in cells)
    point = "." if is_typed else decimal_point(texts)
    if point is None:
        row = next(n for n, text in enumerate(texts) if "," in text)
        raise InputError(
            f"{place(row)}: the comma in {texts[row]!r:.40} could mark decimals or thousands. "
            "Write the numbers with a decimal point, and with no other mark."
        )
    numbers = np.array([as_number(text, point) for text in texts], float)
    if len(bad := np.flatnonzero(~(np.abs(numbers) < 1e15))):
        raise InputError(
            f"{place(bad[0])}: the label {texts[bad[0]]!r:.40} is not a number like the others. "
            f"Mend it, or blank it out. If the labels are classes, use {option('single_label')}."
        )
    return numbers


def are_scores(cells: Sequence[object]) -> bool:
    """Whether labels are measurements: many different numbers, and not all plain whole ones."""
    distinct = {folded(as_text(cell)) for cell in set(cells)}
    if len(distinct) <= min(_MAX_GRADES, max(_MAX_GRADES, len(cells)) / 2):
        return False
    numbers = [text for text in distinct if any(as_number(text, p) is not None for p in _FORMS)]
    are_whole = all(text.lstrip("+-").isdecimal() or text in _MISSING for text in numbers)
    return len(numbers) >= 0.9 * len(distinct) and not are_whole
