"""A trained model's head, in whichever form is at hand."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Protocol, Self

import numpy as np

import cnntrans_tf as ct

if TYPE_CHECKING:
    import keras

    from cnntrans_tf.export.onnx_head import OnnxHead


class Scorer(Protocol):
    """From the features in `names` to `probabilities`, and with no backbone an `embedding` too."""

    @property
    def names(self) -> Sequence[str]: ...

    def __call__(self, batch: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]: ...


class ModelHead:
    """Each form is made when it is first needed, so that TensorFlow need not load to predict.

    Args:
        load: Gives the Keras model.
        scorer: What predicts in that model's place, if anything does.
        onnx: The head in ONNX, if that was stored.
    """

    def __init__(
        self,
        load: "Callable[[], keras.Model]",
        scorer: Scorer | None = None,
        onnx: "OnnxHead | None" = None,
    ) -> None:
        self._load = load
        self._scorer = scorer
        self._onnx = onnx

    @classmethod
    def of(cls, head: "keras.Model") -> Self:
        return cls(lambda: head)

    @functools.cached_property
    def model(self) -> "keras.Model":
        return self._load()

    @functools.cached_property
    def onnx(self) -> "OnnxHead":
        """It raises `InputError` for a head that ONNX cannot hold."""
        return self._onnx or ct.model.head_files.to_onnx(self.model)

    @functools.cached_property
    def scorer(self) -> Scorer:
        if self._scorer:
            return self._scorer
        model = self.model  # This starts TensorFlow quietly, so it goes first.
        return ct.export.traced_head.TracedHead(model)
