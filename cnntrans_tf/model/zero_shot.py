"""A model from class names alone, and unlabelled texts if there are any."""

from typing import Any

import numpy as np

from cnntrans_tf import training
from cnntrans_tf.backbone.config import BackboneConfig, is_auto
from cnntrans_tf.catalogue.solved_heads import CENTROIDS
from cnntrans_tf.data import Examples
from cnntrans_tf.errors import InputError
from cnntrans_tf.metrics.calibration import neutral_weight
from cnntrans_tf.model.config import TrainingConfig
from cnntrans_tf.model.manifest import Manifest
from cnntrans_tf.model.trained_model import TrainedModel
from cnntrans_tf.model.training_run import TrainingRun, gather_hints, recorded_settings
from cnntrans_tf.records import FeatureSpec, FeatureStore
from cnntrans_tf.records.extraction import extract_examples
from cnntrans_tf.records.store import open_store
from cnntrans_tf.runtime.budget import Clock
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.runtime.settings import Runtime
from cnntrans_tf.training.class_names import as_words
from cnntrans_tf.training.data import TrainingData


def model_from_names(
    data: TrainingData, config: TrainingConfig, backbone_config: BackboneConfig, runtime: Runtime
) -> TrainingRun:
    """`data` has no training rows. Its held-out rows are only scored."""
    _check(data, config, backbone_config)
    store = _open_store(data, backbone_config, runtime)
    hints, backbone, clock = gather_hints(data, store), store.backbone, Clock()
    solving = training.closed_form
    names = solving.name_vectors(data.descriptions or {}, backbone)
    texts = None if hints.unlabelled is None else solving.sentence_vectors(hints.unlabelled)
    assert names is not None
    centres = solving.find_centres(np.zeros_like(names), np.zeros(len(names)), names, texts)
    # A text is less like its class's name than that name is like itself, by about half.
    scores = centres.scores(names) / 2 if texts is None else centres.scores(texts)
    spec = FeatureSpec(*backbone.shape, data.classes)
    head = solving.centroid_head(spec, backbone, centres, neutral_weight(scores))

    decision = config.decision(data.train, data.classes)
    features = {
        use: extract_examples(rows, store, data.classes, ["mean"])
        for use, rows in data.held_out.items()
    }
    held = {
        use: training.scoring.predictions_for(head, rows, use) for use, rows in features.items()
    }
    if config.target_accuracy is not None:
        decision = training.scoring.with_target(
            decision, held.get("validation"), config.target_accuracy
        )
    measured = {use: training.scoring.held_out_score(each, decision) for use, each in held.items()}
    if not measured:
        log.warning(
            "There are no labelled rows, so this model has no measured score, and its confidence "
            "is not calibrated. Label some rows, and give them to --test or to evaluate."
        )
    notes: dict[str, Any] = {"names": True, "unlabelled": 0 if texts is None else len(texts)}
    facts = {"rows": 0, "steps": 0, "seconds": clock.spent, "seed": runtime.seed, **notes}
    facts |= recorded_settings(data, config, backbone_config)
    manifest = Manifest(
        CENTROIDS.name,
        None,
        backbone.describe(),
        list(data.classes),
        paired=False,
        columns=data.train.columns,
        training=facts,
        scores={"validation": None, "test": None, **measured},
        decision=decision,
    )
    result = training.FitResult(head, {}, 0, clock.spent, 0, None, False, notes=notes)
    features |= {} if hints.unlabelled is None else {"unlabelled": hints.unlabelled}
    return TrainingRun(TrainedModel(head, backbone, manifest), result, features, held)


def _check(data: TrainingData, config: TrainingConfig, backbone: BackboneConfig) -> None:
    config.check_takes_hints()
    if config.budget or config.plan()[1].fine_tune or isinstance(backbone.layers, str):
        raise InputError("--budget, --fine-tune and --layers auto need labelled rows. Give some.")
    for label, description in (data.descriptions or {}).items():
        if not (description or as_words(label)):
            raise InputError(
                f"The class {label!r} has no rows and no words. Give it a description."
            )


def _open_store(data: TrainingData, config: BackboneConfig, runtime: Runtime) -> FeatureStore:
    """With no labels to compare backbones on, `auto` takes the first that it can get."""
    if not is_auto(config.backbone):
        return open_store(config, runtime)
    described = (data.descriptions or {}).items()
    texts = data.unlabelled or Examples([text or str(label) for label, text in described])
    runtime.placement.start()
    _, store = next(training.auto.open_candidates(config, runtime, texts, reserves=False))
    return store
