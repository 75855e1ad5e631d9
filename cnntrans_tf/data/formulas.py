"""Keeping a spreadsheet from running a CSV cell, in a way that can be undone."""

import re

# Full-width signs start a formula too. Quotes before one get another, so that none is lost.
_FORMULA = re.compile(r"'*\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_NUMBER = re.compile(r"'*[-+](\d+([.,]\d*)?|\.\d+)([eE][-+]?\d+)?")
# Every table that we write has one of these columns.
_OUR_COLUMNS = {"prediction", "confidence", "label_probability"}


def escaped(cell: str) -> str:
    """
    >>> [escaped(cell) for cell in ("=1+1", "'@shop", "-2.5", "'tis")]
    ["'=1+1", "''@shop", '-2.5', "'tis"]
    """
    return f"'{cell}" if _is_formula(cell) else cell


def unescaped(cell: str) -> str:
    return cell.removeprefix("'") if _is_formula(cell) else cell


def may_be_escaped(header: list[str]) -> bool:
    """Whether we wrote the table. In any other, a quote is part of the text."""
    return not _OUR_COLUMNS.isdisjoint(header)


def _is_formula(cell: str) -> bool:
    return bool(_FORMULA.match(cell)) and not _NUMBER.fullmatch(cell)
