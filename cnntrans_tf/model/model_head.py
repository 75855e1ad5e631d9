"""A trained model's head, in whichever form is at hand."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NoReturn, Protocol, Self

import numpy as np

import cnntrans_tf as ct
from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.errors import InputError
from cnntrans_tf.model.folder import StoredModel, damaged_model
from cnntrans_tf.model.manifest import ONNX_FILE, TUNED_FILE
from cnntrans_tf.model.onnx_export import ExportScorer
from cnntrans_tf.runtime.settings import Runtime

if TYPE_CHECKING:
    import keras

    from cnntrans_tf.export.onnx_head import OnnxHead


class Scorer(Protocol):
    """From the features in `names` to `probabilities`, and with no backbone an `embedding` too.

    `size` counts the bytes of its weights.
    """

    size: int

    @property
    def names(self) -> Sequence[str]: ...

    def __call__(self, batch: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]: ...


class ModelHead:
    """Each form is made when it is first needed, so that TensorFlow need not load to predict.

    Args:
        load: Gives the Keras model.
        onnx: The head in ONNX, if that was stored. It then predicts in the Keras model's place.
    """

    def __init__(
        self,
        load: "Callable[[], keras.Model]",
        onnx: "OnnxHead | None" = None,
    ) -> None:
        self._load = load
        self._onnx = onnx

    @classmethod
    def of(cls, head: "keras.Model") -> Self:
        return cls(lambda: head)

    @classmethod
    def stored(cls, stored: StoredModel, backbone: Backbone | None, runtime: Runtime) -> Self:
        """On a plain CPU, a head that was stored in ONNX runs in that."""

        def load() -> "keras.Model":
            runtime.placement.start()
            return ct.model.head_files.load_head(stored, backbone)

        if ONNX_FILE not in stored.files or not runtime.placement.is_plain_cpu:
            return cls.of(load())
        heads = ct.export.onnx_head
        tuning = stored.manifest.tuning
        tuned = None
        if backbone and tuning:
            architecture = backbone.checkpoint.architecture
            tuned = heads.OnnxTunedLayers(architecture, tuning, stored.files[TUNED_FILE])
        onnx = heads.OnnxHead(stored.files[ONNX_FILE], tuned)
        classes = len(stored.manifest.classes)
        if onnx.num_classes != classes:
            problem = f"its head has {onnx.num_classes} outputs, but there are {classes} classes"
            raise damaged_model(stored.path, problem)
        return cls(load, onnx)

    @classmethod
    def exported(cls, stored: StoredModel) -> Self:
        def refuse() -> NoReturn:
            raise InputError(
                "An export can only predict. Give the model folder that it was made from."
            )

        head = cls(refuse)
        head.scorer = ExportScorer(stored.path, stored.manifest)  # It may refuse now.
        return head

    @functools.cached_property
    def model(self) -> "keras.Model":
        return self._load()

    @functools.cached_property
    def onnx(self) -> "OnnxHead":
        """It raises `InputError` for a head that ONNX cannot hold."""
        return self._onnx or ct.model.head_files.to_onnx(self.model)

    @functools.cached_property
    def scorer(self) -> Scorer:
        if self._onnx:
            return ct.export.onnx_head.OnnxScorer(self._onnx)
        model = self.model  # This starts TensorFlow quietly, so it goes first.
        return ct.export.traced_head.TracedHead(model)
