"""Limits far above real use, which keep a broken or hostile file from taking all memory."""

from cnntrans_tf.errors import InputError

MAX_FIELD = 10_000_000  # Characters in a field, or in a line of a text table.
MAX_JSON = 1_000_000_000  # Characters in a file that is not JSON Lines.
MAX_NESTING = 64
MAX_COLUMNS = 20_000
MAX_EXPANSION = 200
FREE_BYTES = 64 * 2**20  # Up to this size, a file may expand by any factor.
MAX_CLASSES = 10_000


def check_field(size: int, place: str) -> None:
    if size > MAX_FIELD:
        raise InputError(
            f"{place}: a field or line is longer than the limit of {MAX_FIELD:,} characters. "
            "Shorten it, or look for a missing line break or closing quote."
        )


def check_width(columns: int, source: str) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(
            f"{source} has more than the limit of {MAX_COLUMNS:,} columns. "
            "Keep only the texts and labels, with one row for each text."
        )


def check_expansion(expanded: int, stored: int, source: str) -> None:
    if expanded > max(FREE_BYTES, MAX_EXPANSION * stored):
        raise InputError(
            f"{source} expands to more than the limit of {MAX_EXPANSION} times its size. "
            "If you trust it, unpack it or save it as CSV first."
        )
