"""What an export takes and returns, and where one may go. This loads no TensorFlow."""

from collections.abc import Sequence
from typing import NamedTuple

from cnntrans_tf.data.labels import Label
from cnntrans_tf.errors import InputError
from cnntrans_tf.storage.paths import PathLike, check_unprotected, check_writable, local_path
from cnntrans_tf.tasks.decision import Decision
from cnntrans_tf.tasks.task import Task


class Interface(NamedTuple):
    task: Task
    classes: Sequence[Label]
    decision: Decision
    paired: bool
    top_k: int

    @property
    def inputs(self) -> list[str]:
        return ["text", "text_pair"] if self.paired else ["text"]


def check_export_target(path: PathLike, precision: str) -> None:
    if precision == "int8":
        raise InputError(
            "int8 runs on ONNX Runtime, which a SavedModel cannot hold. Export in float32."
        )
    folder = local_path(path)
    check_writable(folder / "next")
    check_unprotected(folder)
    if (folder / "saved_model.pb").exists():
        raise InputError(f"{path} is itself a SavedModel. Give the folder that holds the versions.")
