"""Reading and checking what `distill` takes, without TensorFlow."""

from cnntrans_tf.data import Columns, Dialect, Examples
from cnntrans_tf.data.checks import check_pairing, scorable
from cnntrans_tf.data.examples import Texts
from cnntrans_tf.data.opening import Source, is_source
from cnntrans_tf.data.reading import Labelled, load_labelled
from cnntrans_tf.data.rows_to_predict import RowsToPredict
from cnntrans_tf.errors import InputError, option
from cnntrans_tf.model.manifest import Manifest
from cnntrans_tf.tasks import find_task
from cnntrans_tf.training.unlabelled import read_unlabelled


def read_inputs(
    teacher: Manifest,
    data: Texts | Source,
    test: Labelled = None,
    columns: Columns | None = None,
    dialect: Dialect | None = None,
) -> tuple[Examples, Examples | None]:
    """The texts to learn from, less any that are among the `test` rows, and those rows."""
    if teacher.paired:
        raise InputError(
            "A model of pairs cannot be distilled: the student pools words, and so cannot "
            f"compare two texts. For a smaller model, train with fewer {option('layers')}."
        )
    if teacher.encoding:
        raise InputError(
            "A model with extra columns cannot be distilled: a student reads only text."
        )
    if test is not None:
        test = load_labelled(test, teacher.columns)
        check_pairing(test, paired=False)
        scorable(test, find_task(teacher.task), teacher.classes)
    if is_source(data):
        data = RowsToPredict(data, columns, teacher.columns, dialect)
    return read_unlabelled(data, teacher.columns, [] if test is None else [test]), test
