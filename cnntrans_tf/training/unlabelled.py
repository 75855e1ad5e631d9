"""Texts with no label, of which a bounded sample is kept."""

import dataclasses
import heapq
from collections.abc import Iterator, Sequence

from cnntrans_tf.data.columns import Columns, expected_names
from cnntrans_tf.data.examples import Examples, Texts, as_examples
from cnntrans_tf.data.opening import Source, is_source, open_table
from cnntrans_tf.data.rows_to_predict import RowsToPredict
from cnntrans_tf.errors import InputError, option, without_column_options
from cnntrans_tf.runtime.progress import log

MAX_ROWS = 50_000


def read_unlabelled(
    data: Texts | Source, preferred: Columns, labelled: Sequence[Examples] = ()
) -> Examples:
    """Each text once, less the empty ones and those among the `labelled` rows."""
    known = {key for rows in labelled for key in rows.keys.tolist()}
    kept: dict[bytes, str] = {}
    source = "the unlabelled texts"
    count = 0
    for chunk in _chunks(data, preferred):
        if chunk.pairs is not None:
            raise InputError(f"Unlabelled rows need one text each. Name it with {option('text')}.")
        count += len(chunk)
        rows = zip(chunk.keys.tolist(), chunk.texts, strict=True)
        kept |= {key: text for key, text in rows if key not in known and text.strip()}
        if len(kept) > 2 * MAX_ROWS:
            kept = _sample(kept)
    if not (kept := _sample(kept)):
        raise InputError("Every unlabelled text is empty or has a label already. Give others.")
    if len(kept) < count:
        log.info(
            f"Taking {len(kept):,} of the {count:,} unlabelled rows: those that are not empty, "
            f"repeated or labelled, and {MAX_ROWS:,} at most."
        )
    return Examples(list(kept.values()), source=source)


def _chunks(data: Texts | Source, preferred: Columns) -> Iterator[Examples]:
    preferred = dataclasses.replace(preferred, extra=None)
    if is_source(data):
        table = open_table(data, None, expected_names(preferred), "predict")
        has_texts = set(preferred.texts) <= set(table.fields)
        with without_column_options():
            data = RowsToPredict(table, preferred=preferred if has_texts else None)
    if isinstance(data, RowsToPredict):
        return (examples for _, examples in data.chunks())
    return iter([as_examples(data)])


def _sample(texts: dict[bytes, str]) -> dict[bytes, str]:
    """A key is a hash, so the lowest ones are a random sample in a random order."""
    return dict(heapq.nsmallest(MAX_ROWS, texts.items()))
