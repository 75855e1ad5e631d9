"""What an export takes and returns."""

from collections.abc import Sequence
from typing import NamedTuple

from cnntrans_tf.data.labels import Label
from cnntrans_tf.tasks.decision import Decision
from cnntrans_tf.tasks.task import Task
from cnntrans_tf.training.scope import Scope


class Interface(NamedTuple):
    """It has the `scope` only if the `decision` goes by that."""

    task: Task
    classes: Sequence[Label]
    decision: Decision
    paired: bool
    top_k: int
    scope: Scope | None = None

    @property
    def inputs(self) -> list[str]:
        return ["text", "text_pair"] if self.paired else ["text"]
