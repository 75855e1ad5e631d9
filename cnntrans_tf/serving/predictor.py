"""`Predictor`: an ONNX export in Python."""

import numpy as np

from cnntrans_tf.data.examples import Texts
from cnntrans_tf.data.opening import Source
from cnntrans_tf.model.folder import read_model_or_export
from cnntrans_tf.model.trained_model import TrainedModel
from cnntrans_tf.storage.paths import PathLike


class Predictor:
    """Runs an ONNX export, with no TensorFlow and no network. Threads may share it.

    Args:
        path: One version, or the folder of them, whose newest is taken. A model folder will do
            too, if its backbone is on this machine.

    Attributes:
        classes: In the order of the columns of `predict_proba`.

    Example:
        ```python
        ct.Predictor("serving").predict(["Where is my parcel?"])
        ```
    """

    def __init__(self, path: PathLike) -> None:
        self._model = TrainedModel.load(read_model_or_export(path))
        self.classes = list(self._model.manifest.classes)

    def predict_proba(self, texts: Texts | Source) -> np.ndarray:
        """Probabilities, `[rows, classes]`, for texts or pairs of texts."""
        return self._model.predict_proba(self._model.texts(texts))

    def predict(self, texts: Texts | Source) -> list[object]:
        """Each row's label or list of labels. A label that is withheld is None."""
        task = self._model.task
        answers = task.answer(self._model.decision, self._model.predict(self._model.texts(texts)))
        return task.cells(task.decode(answers, np.array(self.classes, object)))
