"""Fine-tuning on a few rows of each class, of which none can be spared for validation.

The top layers learn to draw each row towards its class's centre, which stays where it is. A head
that starts at random would first undo what the backbone knows. There is a run for each fold, so
that every row has an out-of-fold prediction, and the model gets the mean of the runs' weights.
"""

import dataclasses
import itertools

import numpy as np

from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.backbone.declared import is_for_similarity
from cnntrans_tf.catalogue.entry import Workload, gradient_cost
from cnntrans_tf.catalogue.solved_heads import CENTROIDS, KERNEL
from cnntrans_tf.data import Examples
from cnntrans_tf.data.joining import join_examples
from cnntrans_tf.data.labels import as_labels
from cnntrans_tf.ensemble.blending import fit_blend
from cnntrans_tf.ensemble.row_temperature import with_row_temperature
from cnntrans_tf.heads.fine_tuned import FineTuned
from cnntrans_tf.heads.inputs import arrange, input_names, predict
from cnntrans_tf.recipe import VALIDATIONS, Recipe, tuning_rate
from cnntrans_tf.records.extraction import features_of
from cnntrans_tf.records.features import Features, FeatureSpec
from cnntrans_tf.records.sources import StackSource
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.training.candidate import Candidate, Guidance, HeldOut
from cnntrans_tf.training.class_names import class_phrases
from cnntrans_tf.training.closed_form.centroid_trainer import (
    find_centres,
    sentence_pooling,
    sentence_vectors,
)
from cnntrans_tf.training.gradient.spans import fit_span
from cnntrans_tf.training.record import Findings
from cnntrans_tf.training.trainer import build_head, train_head

_ROWS_A_CLASS = (2, 20)  # The fewest and the most, on average.
_FOLDS = 5
_EPOCHS = 4
_RATE_FACTOR = 2  # Layers bear more than their usual rate under a head that starts right.
_MIN_STEPS = 36
_COSINE_SCALE = 10  # It is low, so that a row which is classed rightly is still drawn in.


def is_few_shot(spec: FeatureSpec, rows: int, backbone: Backbone) -> bool:
    fewest, most = _ROWS_A_CLASS
    has_centres = spec.task.is_exclusive and not spec.paired and backbone.windows == 1
    is_few = fewest <= rows / spec.num_classes <= most
    return has_centres and is_few and is_for_similarity(backbone.checkpoint)


def few_shot_recipe(asked: Recipe, work: Workload, affordable: float) -> Recipe | None:
    """With as many layers, up to half, as so many `affordable` multiplications allow."""
    sizes = work.architecture
    rows = work.train_rows
    planned, _ = dataclasses.replace(asked, epochs=asked.epochs or _EPOCHS).plan(rows)
    for layers in range(sizes.num_layers // 2, 0, -1):
        recipe = dataclasses.replace(
            asked,
            steps=asked.steps or max(planned, _MIN_STEPS),
            fine_tune=layers,
            backbone_learning_rate=asked.backbone_learning_rate
            or _RATE_FACTOR * tuning_rate(layers, sizes.hidden_dim),
            averaging=0,
            validation_fraction=0,
            head_options={},
        )
        passes = (_FOLDS + 1) * rows * layers * work.layer
        if _FOLDS * gradient_cost(recipe, work) + passes <= affordable:
            return recipe
    return None


def with_few_shot_tuning(
    frozen: Candidate, recipe: Recipe, train: Features, guidance: Guidance
) -> Candidate:
    """A kernel on tuned layers, unless the `frozen` heads do better on left-out rows."""
    assert train.origin is not None
    store = train.origin.store
    seed = store.runtime.seed
    centred = recipe.updated({"pooling": sentence_pooling(store.backbone)})
    model = build_head(CENTROIDS, train.spec, centred, store.backbone, store.runtime)
    assert isinstance(model, FineTuned)
    rows = _with_names(train, guidance)
    rows.require(input_names(model))
    log.info("Fine-tuning %s layer(s), once for each of %d folds.", recipe.fine_tune, _FOLDS)

    first = model.top.get_weights()
    total = [np.zeros_like(weight) for weight in first]
    probabilities = np.empty((len(train), train.spec.num_classes), np.float32)
    folds = []
    steps = 0
    watching = Guidance(None, guidance.callbacks, guidance.progress)
    for held in filter(len, (held for _, held in train.fold_rows(_FOLDS, seed))):
        kept = np.delete(np.arange(len(rows)), held)
        model.top.set_weights(first)
        _set_centres(model, rows.take(kept))
        span = fit_span(model, rows.take(kept), watching, recipe, seed, range(VALIDATIONS))
        if span.kept_epoch < VALIDATIONS:  # The budget has run out.
            break
        tuned = _tuned_features(model, rows)
        probabilities[held] = predict(_kernel(tuned.take(kept), seed).head, tuned.take(held))
        total = list(map(np.add, total, model.top.get_weights()))
        folds.append(held)
        steps += span.steps
    if not folds:
        log.warning("The budget ran out before any fine-tuning had finished, so it is left out.")
        return frozen

    model.top.set_weights([weight / len(folds) for weight in total])
    scored = np.sort(np.concatenate(folds))
    held_out = HeldOut(train.take(scored), probabilities[scored], "cross-validation")
    checkable = train.take(~train.lone_rows())
    whole = frozen
    if _is_kept(held_out.among(checkable), frozen):
        head = _kernel(_tuned_features(model, rows), seed).head
        mixture = fit_blend([Candidate("tuned", head, held_out)], checkable)
        whole = Candidate("tuned", mixture.head(), mixture.held_out)
        whole = with_row_temperature(whole, checkable)
        found = Findings(members=["tuned"], shares=[1.0], names=len(rows) > len(train))
        whole = dataclasses.replace(
            whole, head=model.with_head(whole.head), findings=whole.findings | found
        )
    return dataclasses.replace(
        whole,
        steps=steps,
        selected=True,  # The rows have chosen between the two, whichever won.
        findings=whole.findings | Findings(tuned_layers=recipe.fine_tune),
    )


def _is_kept(tuned: HeldOut, frozen: Candidate) -> bool:
    """Tuning usually helps, so it need only be within a standard error of the frozen heads.

    Where those learnt from unlabelled texts, their score is too low, and it must be as far ahead.
    Log loss would not see the gain, since tuned layers are also surer of their mistakes.
    """
    theirs = frozen.predictions.among(tuned.rows)
    ours = tuned.among(theirs.rows)
    task = ours.rows.task
    truth = ours.rows.indicators()
    gains = np.subtract(task.hits(ours.logits, truth), task.hits(theirs.logits, truth), dtype=float)
    error = gains.std() / np.sqrt(len(gains))
    if frozen.findings.unlabelled or frozen.findings.guessed:
        return bool(gains.mean() > error)
    return bool(gains.mean() >= -error)


def _with_names(train: Features, guidance: Guidance) -> Features:
    """The rows, and after them each class's name and description as rows of that class."""
    assert train.origin is not None
    described = guidance.descriptions or dict.fromkeys(train.classes, "")
    texts = [*class_phrases(described), *described.values()]
    if not any(texts):
        return train
    labels = as_labels(list(itertools.compress(itertools.cycle(described), texts)))
    names = Examples(list(filter(None, texts)), labels=labels)
    rows = dataclasses.replace(train.examples(), weights=train.weights, encoding=(), extra=None)
    return features_of(join_examples(rows, names), train.origin.store, train.classes)


def _set_centres(model: FineTuned, rows: Features) -> None:
    members = rows.indicators()
    centres = find_centres(members.T @ sentence_vectors(rows), members.sum(axis=0), None, None)
    model.head.get_layer("scores").set_weights([_COSINE_SCALE * part for part in centres])


def _tuned_features(model: FineTuned, rows: Features) -> Features:
    """The same rows, with the one stack that the model's layers now make of them."""
    (pooling,) = model.top.features
    stacks = np.empty((len(rows), *rows.spec.shape), np.float16)
    for places, batch in rows.batches(input_names(model)):
        stacks[places] = model.top(arrange(model, batch))[pooling]
    return dataclasses.replace(rows, sources={pooling: StackSource(stacks)})


def _kernel(tuned: Features, seed: int) -> Candidate:
    return train_head(KERNEL, Recipe(head_options={"poolings": list(tuned.sources)}), tuned, seed)
