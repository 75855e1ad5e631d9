"""What an export takes and returns."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from cnntrans_tf.data.extra_columns import Encoding, ExtraColumn
from cnntrans_tf.data.labels import Label
from cnntrans_tf.tasks.decision import Decision
from cnntrans_tf.tasks.task import Task
from cnntrans_tf.training.scope import Scope

# The names that an export's own inputs and outputs have.
_TAKEN = {"text", "text_pair", "input_ids", "attention_mask", "token_type_ids", "logits", "chosen"}
_TAKEN |= {"probabilities", "embedding", "novelty", "reason", "lower", "upper", "expected"}


def named_inputs(encoding: Encoding) -> dict[str, ExtraColumn]:
    """Each extra column by its own name, in the lower-case letters that any runtime allows."""
    found: dict[str, ExtraColumn] = {}
    for column in encoding:
        name = re.sub(r"[^a-z0-9]+", "_", column.name.lower()).strip("_")
        if not re.match("[a-z]", name) or name in _TAKEN or name in found:
            name = f"column_{len(found) + 1}_{name}".rstrip("_")
        found[name] = column
    return found


class Interface(NamedTuple):
    """It has the `scope` only if the `decision` goes by that."""

    task: Task
    classes: Sequence[Label]
    decision: Decision
    paired: bool
    top_k: int
    scope: Scope | None = None
    encoding: Encoding = ()

    @property
    def texts(self) -> list[str]:
        return ["text", "text_pair"] if self.paired else ["text"]

    @property
    def columns(self) -> dict[str, ExtraColumn]:
        return named_inputs(self.encoding)

    @property
    def inputs(self) -> list[str]:
        return [*self.texts, *self.columns]
