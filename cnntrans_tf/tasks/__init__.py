"""Kinds of task. Each owns its outputs, its loss, its scores and its decision rule."""

from cnntrans_tf.errors import check_choice
from cnntrans_tf.tasks.multi_label import MULTI_LABEL
from cnntrans_tf.tasks.ordinal import ORDINAL
from cnntrans_tf.tasks.regression import REGRESSION
from cnntrans_tf.tasks.single_label import SINGLE_LABEL
from cnntrans_tf.tasks.task import Task

TASKS = {task.name: task for task in (SINGLE_LABEL, MULTI_LABEL, ORDINAL, REGRESSION)}


def find_task(name: str) -> Task:
    """The task that is stored under this name."""
    check_choice("task", name, TASKS)
    return TASKS[name]
