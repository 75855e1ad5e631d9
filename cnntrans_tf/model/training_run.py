"""From checked rows, or from class names alone, to a `TrainedModel`."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING

import cnntrans_tf as ct
from cnntrans_tf import ensemble, training
from cnntrans_tf.backbone.config import SIMILARITY_BACKBONE, BackboneConfig, is_auto
from cnntrans_tf.backbone.declared import is_for_similarity
from cnntrans_tf.backbone.feature_names import DEFAULT_FEATURES
from cnntrans_tf.catalogue.solved_heads import AUTO
from cnntrans_tf.data import checks
from cnntrans_tf.data.examples import Examples
from cnntrans_tf.errors import InputError, option
from cnntrans_tf.model.config import TrainingConfig
from cnntrans_tf.model.manifest import Manifest, describe_model
from cnntrans_tf.model.model_head import ModelHead
from cnntrans_tf.model.trained_model import TrainedModel
from cnntrans_tf.records.extraction import extract_examples, features_of, mean_length, spec_for
from cnntrans_tf.records.features import Features, FeatureSpec
from cnntrans_tf.records.store import FeatureStore, open_store
from cnntrans_tf.runtime.progress import log, silenced
from cnntrans_tf.runtime.settings import Runtime
from cnntrans_tf.tasks import SINGLE_LABEL
from cnntrans_tf.training.candidate import Allowance, Candidate, Guidance, HeldOut
from cnntrans_tf.training.class_names import class_phrases
from cnntrans_tf.training.data import TrainingData
from cnntrans_tf.training.record import Findings, TrainingRecord

if TYPE_CHECKING:
    from keras.callbacks import Callback


@dataclasses.dataclass(frozen=True)
class TrainingRun:
    """`features` and `held_out` go by use: `train`, `validation`, `test` or `unlabelled`."""

    model: TrainedModel
    fitted: Candidate
    features: dict[str, Features]
    held_out: dict[str, HeldOut]


def train_model(
    data: TrainingData,
    config: TrainingConfig,
    backbone: BackboneConfig,
    runtime: Runtime,
    callbacks: "Sequence[Callback]" = (),
) -> TrainingRun:
    """Extracts the rows, fits the head, sets its decision rule and scores it."""
    wanted = config.decision(data.train, data.classes)
    _check(data, config, backbone)
    store, record = _choose_store(data, backbone, runtime)
    guessed = _guess_labels(data, config, store)
    if len(data.train):
        fitted, features = _fit_to_rows(data, config, store, callbacks, guessed)
        manifest = describe_model(fitted.name, features["train"], store)
        record = record.updated(recipe=dataclasses.asdict(config.entry_and_recipe()[1]))
    else:
        _report_unscored(data)
        if guessed:
            as_rows = data.with_guesses(guessed)
            store, _ = _choose_store(as_rows, backbone, runtime)
            fitted, features = _fit_to_guesses(as_rows, config, store)
        else:
            fitted, features = _fit_to_names(data, store)
        manifest = Manifest(
            head=fitted.name,
            task=data.train.task.name,
            classes=list(data.classes),
            columns=data.train.columns,
            backbone=store.describe(),
        )
    decision, scores, held_out, scope = training.scoring.conclude(
        fitted, features, wanted, data.seen, config.withholding
    )
    record = config.recorded(record | fitted.findings).updated(
        rows=fitted.rows,
        steps=fitted.steps,
        seconds=fitted.seconds,
        seed=runtime.seed,
        budget=config.seconds(),
        metric=decision.metric,
        task=data.train.task.name if data.train.task_stated else None,
        classes=data.descriptions and list(data.descriptions.items()),
        prompt="" if backbone.prompt == "" else None,
    )
    model = TrainedModel.on(store, manifest, ModelHead.of(fitted.head)).updated(
        head_module=config.entry_and_recipe()[0].module,
        training=record,
        scores=scores,
        decision=decision,
        scope=scope,
        indicator=data.train.matrix_classes is not None,
    )
    return TrainingRun(model, fitted, features, held_out)


def _check(data: TrainingData, config: TrainingConfig, backbone: BackboneConfig) -> None:
    recipe = config.entry_and_recipe()[1]
    if data.descriptions is not None or data.unlabelled is not None:
        config.check_takes_side_information()
    if data.train.encoding and config.entry_and_recipe()[0].name != AUTO.name:
        raise InputError(f"Only the head auto blends columns in. For {option('extra')}, use that.")
    if not (data.train.task.has_classes or data.train.task_stated):
        log.warning(
            f"The labels of {data.train.source} are continuous, so this trains a regressor. "
            f"{option('task', SINGLE_LABEL.name)} makes each a class."
        )
    if len(data.train):
        if "validation" not in data.held_out and recipe.validation_fraction:
            data.report_thinness()
        return
    if config.budget or recipe.fine_tune or isinstance(backbone.layers, str):
        raise InputError(
            f"{option('budget')}, {option('fine_tune')} and {option('layers', 'auto')} need "
            "labelled rows. Give some."
        )
    described = data.descriptions or {}
    for label, phrase in zip(described, class_phrases(described), strict=True):
        if not (phrase or described[label]):
            raise InputError(
                f"The class {label!r} has no rows and no words. Give it a description."
            )


def _choose_store(
    data: TrainingData, config: BackboneConfig, runtime: Runtime
) -> tuple[FeatureStore, TrainingRecord]:
    """Settles a `backbone` or `layers` of `auto`, and records the scores behind each choice."""
    whole = dataclasses.replace(config, layers=None) if isinstance(config.layers, str) else config
    store = None if is_auto(config.backbone) else open_store(whole, runtime)
    runtime.placement.start()
    backbones = depths = None
    if store is None and len(data.train):
        store, backbones = ensemble.choose_backbone(whole, runtime, data)
    if store is None:  # With no labels to compare backbones on, it is the first to be had.
        described = (data.descriptions or {}).items()
        texts = data.unlabelled or Examples([text or str(label) for label, text in described])
        _, store = next(ensemble.open_candidates(config, runtime, texts, with_reserve=False))
    if isinstance(config.layers, str):
        store, depths = ensemble.choose_depth(config.layers, data.train, store)
    return store, TrainingRecord(backbones=backbones, depths=depths)


def _guess_labels(
    data: TrainingData, config: TrainingConfig, store: FeatureStore
) -> Examples | None:
    """For some unlabelled texts, where the classes have words and labelled rows are few."""
    described = data.descriptions
    if not (described and data.unlabelled and len(data.train) < ensemble.auto.FEW_ROWS):
        return None
    has_words = all(map(any, zip(class_phrases(described), described.values(), strict=True)))
    if not has_words or config.entry_and_recipe()[0].name != AUTO.name:
        return None
    judge = ensemble.open_judge(config.entailment, data.unlabelled, store.runtime)
    if judge is None:
        return None
    guessed = ensemble.guess_labels(data.unlabelled, described, store, judge)
    # A head can learn nothing from a handful, or from texts that all got one class.
    return guessed if len(guessed) >= checks.FEW_ROWS and len(guessed.classes()) > 1 else None


def _fit_to_rows(
    data: TrainingData,
    config: TrainingConfig,
    store: FeatureStore,
    callbacks: "Sequence[Callback]",
    guessed: Examples | None,
) -> tuple[Candidate, dict[str, Features]]:
    entry, recipe = config.entry_and_recipe()
    backbone = store.backbone
    allowance = None
    if config.budget:
        allowance = Allowance(config.seconds(), len(data.train), mean_length(data.train, backbone))
    spec = spec_for(data.train, backbone, data.classes)
    trainer = training.make_trainer(entry, recipe, spec, backbone, store.runtime, allowance)
    if entry.module:  # A user's head that cannot be saved fails before the long work.
        ct.model.head_files.portable_copy(trainer.head)
    features = _extract(data, store, [*trainer.reads, "mean"])  # The scope reads that.
    guidance = Guidance(
        features.get("validation"),
        callbacks,
        descriptions=data.descriptions,
        unlabelled=features.get("unlabelled"),
        guessed=features_of(guessed, store, data.classes) if guessed else None,
    )
    fitted = trainer.run(features["train"], guidance)
    is_watched = any(not isinstance(each, training.callbacks.Deadline) for each in callbacks)
    if is_watched and not fitted.steps:
        log.warning(f"The head {entry.name!r} was solved in one go, so no callback or log has run.")
    if fitted.head.trainable_weights:  # A solved one is large, and has no optimiser to shed.
        fitted = dataclasses.replace(fitted, head=ct.model.head_files.portable_copy(fitted.head))
    if fitted.findings.members:
        log.info("auto chose %s.", " + ".join(fitted.findings.members))
    return fitted, features


def _report_unscored(data: TrainingData) -> None:
    if not data.held_out:
        log.warning(
            "There are no labelled rows, so this model has no measured score, and its confidence "
            f"is not calibrated. Label some rows, and give them to {option('test')} or to "
            "evaluate."
        )


def _fit_to_guesses(
    data: TrainingData, config: TrainingConfig, store: FeatureStore
) -> tuple[Candidate, dict[str, Features]]:
    """The usual head. Whatever it finds on left-out rows is about guesses, and so is dropped."""
    entry, recipe = config.entry_and_recipe()
    spec = spec_for(data.train, store.backbone, data.classes)
    trainer = training.make_trainer(entry, recipe, spec, store.backbone, store.runtime)
    features = _extract(data, store, trainer.reads)
    guessed = features.pop("train")
    guidance = Guidance(descriptions=data.descriptions, unlabelled=features["unlabelled"])
    with silenced():
        fitted = trainer.run(guessed, guidance)
    findings = Findings(
        members=fitted.findings.members,
        shares=fitted.findings.shares,
        names=True,
        unlabelled=len(features["unlabelled"]),
        guessed=len(guessed),
    )
    return dataclasses.replace(fitted, held_out=None, rows=0, findings=findings), features


def _fit_to_names(data: TrainingData, store: FeatureStore) -> tuple[Candidate, dict[str, Features]]:
    features = _extract(data, store, DEFAULT_FEATURES)
    guidance = Guidance(descriptions=data.descriptions, unlabelled=features.get("unlabelled"))
    spec = FeatureSpec(*store.backbone.shape, data.classes)
    return training.closed_form.zero_shot_head(spec, store, guidance), features


def _extract(data: TrainingData, store: FeatureStore, names: Sequence[str]) -> dict[str, Features]:
    """Each set of rows that there is. It warns of a backbone that can make little of some."""
    backbone = store.backbone
    if (data.descriptions or data.unlabelled) and not is_for_similarity(backbone.checkpoint):
        cut = f" with {option('layers', backbone.layers)}" if backbone.layers else ""
        log.warning(
            f"{backbone.checkpoint.name}{cut} is not trained for similarity, so class names and "
            f"unlabelled texts will help little. Try {option('backbone', SIMILARITY_BACKBONE)}."
        )
    labelled = {"train": data.train, **data.held_out} if len(data.train) else data.held_out
    features = {
        use: extract_examples(rows, store, data.classes, names) for use, rows in labelled.items()
    }
    if data.unlabelled is not None:
        features["unlabelled"] = extract_examples(data.unlabelled, store, data.classes)
    return features
