"""Which rows train, which pick the winner, and which confirm it."""

import hashlib

from cnntrans_tf.data import Examples
from cnntrans_tf.data.checks import require_single_labels
from cnntrans_tf.data.splits import split_rows
from cnntrans_tf.data.training_data import TrainingData
from cnntrans_tf.errors import InputError
from cnntrans_tf.storage.hashing import digest

_SHARE = 0.15
_MAX_HELD_ROWS = 2000


def divide(data: TrainingData, seed: int) -> dict[str, Examples]:
    """`train`, `validation` and `confirmation`, and `test` if that was given."""
    train, parts = data.train, dict(data.held_out)
    require_single_labels(train, "A search")
    count = min(_SHARE * len(train), _MAX_HELD_ROWS)
    for name in ("confirmation", "validation"):
        if name not in parts:
            share = min(count / len(train), 0.5)
            kept, held = split_rows(train.split_groups, train.targets(data.classes), share, seed)
            if not len(held):
                raise InputError(
                    f"{train.source} has too few rows to hold some out for a search. Give each "
                    "class at least three different texts or groups, or use train."
                )
            train, parts[name] = train.take(kept), train.take(held)
    return {"train": train, **parts}


def rows_digest(data: TrainingData) -> str:
    """A hash of the rows and labels that trials depend on."""
    sets = [rows for rows in (data.train, data.held_out.get("validation")) if rows]
    keys = [hashlib.sha256(r.keys.tobytes() + r.split_groups.tobytes()).hexdigest() for r in sets]
    return digest([keys, [rows.required_labels.tolist() for rows in sets]])
