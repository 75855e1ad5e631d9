"""From a model and texts to a tiny model."""

import dataclasses
import math

import numpy as np

from cnntrans_tf.data import Examples
from cnntrans_tf.distillation.augmentation import augment
from cnntrans_tf.distillation.student import common_tokens, fit_student
from cnntrans_tf.errors import InputError
from cnntrans_tf.metrics.calibration import fit_temperature
from cnntrans_tf.metrics.scores import HeldOutScores
from cnntrans_tf.model import precision_check
from cnntrans_tf.model.manifest import Manifest
from cnntrans_tf.model.model_head import ModelHead
from cnntrans_tf.model.trained_model import TrainedModel
from cnntrans_tf.records import FeatureSpec
from cnntrans_tf.runtime.budget import Clock
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.tasks.task import UNSEEN
from cnntrans_tf.training.record import TrainingRecord
from cnntrans_tf.training.scope import MIN_ROWS, Sample, Scope, fit_scope
from cnntrans_tf.training.scoring import scale_logits

_HELD_SHARE = 0.05
_MAX_HELD = 1000
_MIN_TEXTS = 20
_SCOPE_TEXTS = 5000


def distill(
    teacher: TrainedModel, texts: Examples, test: Examples | None = None, seed: int = 0
) -> TrainedModel:
    """A student that imitates the `teacher` on the `texts`, which are in random order.

    A few texts are held out, to calibrate it and to measure its agreement. `test` is only scored.
    """
    if teacher.store is None:
        raise InputError("This model is a student already. Distil the model that it came from.")
    if len(texts) < _MIN_TEXTS:
        raise InputError(f"Distilling needs {_MIN_TEXTS} different texts, and thousands do better.")
    clock = Clock()
    count = int(np.clip(_HELD_SHARE * len(texts), _MIN_TEXTS // 2, _MAX_HELD))
    held = Examples(texts.texts[:count], source="held-out texts")
    real = texts.texts[count:]
    hidden = {*held.texts, *(test.texts if test else [])}
    tokenizer = dataclasses.replace(teacher.tokenizer, prompt="")
    tokens = tokenizer.vocabulary.tokens
    made = [text for text in augment(real, tokens, seed) if text not in hidden]
    log.info(f"The teacher answers {len(texts):,} texts, and {len(made):,} made from them.")
    rows = Examples(real + made)
    answers = teacher.predict_proba(rows)
    expected = teacher.predict_proba(held)

    known = teacher.manifest
    spec = FeatureSpec(*teacher.store.backbone.shape, known.classes, task=known.task)
    size = teacher.store.backbone.checkpoint.architecture.vocabulary_size
    is_common = common_tokens(tokenizer, Examples(real), size)
    head = fit_student(
        spec, teacher.store.engine, tokenizer.token_ids(rows), answers, is_common, seed
    )
    manifest = Manifest(
        head="student",
        task=known.task,
        classes=known.classes,
        columns=known.columns,
        backbone=None,
        decision=known.decision.always_answering(),
        indicator=known.indicator,
        training_hashes=known.training_hashes,
    )
    student = TrainedModel(manifest, ModelHead.of(head), tokenizer, teacher.runtime)
    logits = spec.task.logits(student.predict_proba(held))
    scale_logits(head, spec.task, fit_temperature(spec.task, logits, expected).scale)
    check = precision_check.compare(
        spec.task, known.decision, expected, student.predict_proba(held)
    )
    record = TrainingRecord(
        teacher=known.head,
        rows=len(real),
        augmented=len(made),
        agreement=check["agreement"],
        held_out=count,
        seed=seed,
        seconds=clock.spent,
        unknown_label=known.training.unknown_label,
    )
    decision = known.decision
    if decision.radius:  # Its errors are the teacher's and its own, which are about independent.
        own = spec.task.tune(decision, expected, student.predict_proba(held), expected).radius
        decision = dataclasses.replace(decision, radius=math.hypot(decision.radius, own or 0))
    scope = None
    if decision.out_of_scope:
        scope = _scope(student, teacher, Examples(real[:_SCOPE_TEXTS]))
        if scope is None:
            raise InputError(f"The teacher answers fewer than {MIN_ROWS} of the texts. Give more.")
        decision = scope.applied_to(decision, decision.out_of_scope)
    student = student.updated(training=record, decision=decision, scope=scope)
    scores = HeldOutScores(validation=None, test=student.evaluate(test) if test else None)
    return student.updated(scores=scores)


def _scope(student: TrainedModel, teacher: TrainedModel, texts: Examples) -> Scope | None:
    """On the student's own vectors, for the texts that the teacher would have answered."""
    rule = dataclasses.replace(teacher.decision, min_confidence=0.0)
    with teacher.prediction_pass(len(texts)) as source:
        is_ordinary = teacher.task.reasons(rule, teacher.run(texts, source)) == 0
    if is_ordinary.sum() < MIN_ROWS:
        return None
    with student.prediction_pass(len(texts), quiet=True) as source:
        outputs = student.run(texts, source, ["embedding"])
    assert outputs.embedding is not None
    sample = Sample(outputs.embedding, texts.split_groups)
    # It is surer of the texts that it has learnt than of new ones, so its classes play no part.
    classes = np.where(is_ordinary, 0, UNSEEN)
    return fit_scope(student.task, rule, sample, classes, sample, outputs[0], is_ordinary)[0]
