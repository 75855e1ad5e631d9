"""From a model and texts to a tiny model."""

import dataclasses
from typing import Any

import numpy as np

from cnntrans_tf.backbone.files import weight_files
from cnntrans_tf.backbone.weightless import open_tokenizer, pack_tokenizer
from cnntrans_tf.data import Examples
from cnntrans_tf.distillation.augmenting import augment
from cnntrans_tf.distillation.fitting import calibrate_student, common_tokens, fit_student
from cnntrans_tf.errors import InputError
from cnntrans_tf.model import precision_check
from cnntrans_tf.model.manifest import Manifest
from cnntrans_tf.model.trained_model import TrainedModel
from cnntrans_tf.records import FeatureSpec
from cnntrans_tf.runtime.budget import Clock
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.serving.latency import Stopwatch

_HELD_SHARE, _MAX_HELD, _MIN_TEXTS = 0.05, 1000, 20


def distill(
    teacher: TrainedModel, texts: Examples, test: Examples | None = None, seed: int = 0
) -> TrainedModel:
    """A student that imitates the `teacher` on the `texts`, which are in random order.

    A few texts are held out, to calibrate it and to measure its agreement. `test` is only scored.
    """
    if not teacher.backbone.checkpoint.has_weights:
        raise InputError("This model is a student already. Distil the model that it came from.")
    if len(texts) < _MIN_TEXTS:
        raise InputError(f"Distilling needs {_MIN_TEXTS} different texts, and thousands do better.")
    clock, count = Clock(), int(np.clip(_HELD_SHARE * len(texts), _MIN_TEXTS // 2, _MAX_HELD))
    held, real = Examples(texts.texts[:count], source="held-out texts"), texts.texts[count:]
    hidden = {*held.texts, *(test.texts if test else [])}
    tokens = teacher.backbone.checkpoint.vocabulary.tokens
    made = [text for text in augment(real, tokens, seed) if text not in hidden]
    log.info(f"The teacher answers {len(texts):,} texts, and {len(made):,} made from them.")
    rows = Examples(real + made)
    answers, expected = teacher.predict_proba(rows), teacher.predict_proba(held)

    runtime = dataclasses.replace(teacher.backbone.runtime, precision="float32")
    backbone, known = open_tokenizer(pack_tokenizer(teacher.backbone), runtime), teacher.manifest
    spec = FeatureSpec(*backbone.shape, known.classes, known.decision.multi_label)
    ids, is_common = backbone.engine.token_ids(rows), common_tokens(backbone, Examples(real))
    head = fit_student(spec, teacher.backbone, ids, answers, is_common, seed)
    manifest = Manifest(
        "student",
        None,
        backbone.describe(),
        known.classes,
        paired=False,
        columns=known.columns,
        training={},
        scores={"validation": None, "test": None},
        decision=known.decision,
        indicator=known.indicator,
        training_hashes=known.training_hashes,
    )
    calibrate_student(head, TrainedModel(head, backbone, manifest).predict_proba(held), expected)
    student = TrainedModel(head, backbone, manifest)
    check = precision_check.compare(expected, student.predict_proba(held), known.decision, "")
    facts = {"teacher": known.head, "rows": len(real), "augmented": len(made), "seed": seed}
    facts |= {"agreement": check["agreement"], "held_out": count, "seconds": clock.spent}
    scores = {"validation": None, "test": student.evaluate(test) if test else None}
    return student.updated(training=facts, scores=scores)


def side_by_side(model: TrainedModel, texts: Examples) -> dict[str, Any]:
    """The bytes of all the weights that a model needs, and its time for one text."""
    checkpoint = model.backbone.checkpoint
    size = sum(np.asarray(weight).nbytes for weight in model.head.weights)
    if checkpoint.has_weights:
        size += sum(file.stat().st_size for file in weight_files(checkpoint.folder))
    return {
        "bytes": size,
        "latency_ms": 1000 * Stopwatch(model.backbone, texts).of_head(model.head),
    }
