"""A model within a pickle, as its folder's files, so that it survives any move of our code."""

import sys
import tempfile
import types
from pathlib import Path
from typing import Any

import cnntrans_tf as ct
from cnntrans_tf.backbone.tokenizers import vocabulary
from cnntrans_tf.model.folder import checked_model
from cnntrans_tf.model.manifest import Manifest
from cnntrans_tf.model.saved_backbone import open_saved_backbone
from cnntrans_tf.model.trained_model import TrainedModel
from cnntrans_tf.runtime.settings import Runtime

# A pickle of release 0.1 names classes in these modules. `from_release_0_1` rebuilds its objects.
_RETIRED = types.ModuleType("retired")
vars(_RETIRED).update(dict.fromkeys(["Placement", "Cluster", "Manifest"], types.SimpleNamespace))
sys.modules["cnntrans_tf.placement"] = sys.modules["cnntrans_tf.saving.manifest"] = _RETIRED
sys.modules["cnntrans_tf.backbone.vocabulary"] = vocabulary


def to_state(model: TrainedModel) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model")
        ct.model.head_files.save_model(path, model.manifest, model.head, model.backbone)
        files = {file.name: file.read_bytes() for file in path.iterdir()}
    return {"files": files, "precision": model.backbone.runtime.precision}


def from_state(state: dict[str, Any]) -> TrainedModel:
    stored = checked_model(Path("the pickle"), state["files"].__getitem__)
    return TrainedModel.load(stored, precision=state["precision"])


def from_release_0_1(head: object, old: Any, manifest: types.SimpleNamespace) -> TrainedModel:
    fields = {{"seen": "training_hashes"}.get(name, name): v for name, v in vars(manifest).items()}
    backbone = open_saved_backbone(
        manifest.backbone, Runtime(old.requested_precision), "The pickle"
    )
    return TrainedModel(head, backbone, Manifest(**fields))
