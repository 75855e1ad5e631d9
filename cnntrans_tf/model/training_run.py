"""From checked rows to a `TrainedModel`."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import cnntrans_tf as ct
from cnntrans_tf import training
from cnntrans_tf.backbone.config import SIMILARITY_BACKBONE, BackboneConfig, is_auto
from cnntrans_tf.backbone.declared import is_for_similarity
from cnntrans_tf.model import precision_check
from cnntrans_tf.model.config import TrainingConfig
from cnntrans_tf.model.manifest import describe_model
from cnntrans_tf.model.trained_model import TrainedModel
from cnntrans_tf.records import Features, FeatureStore
from cnntrans_tf.records.extraction import extract_examples, mean_length, spec_for
from cnntrans_tf.records.store import open_store
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.runtime.settings import Runtime
from cnntrans_tf.training.data import TrainingData

if TYPE_CHECKING:
    from keras.callbacks import Callback


@dataclasses.dataclass(frozen=True)
class TrainingRun:
    """`features` and `held_out` go by use: `train`, `validation`, `test` or `unlabelled`."""

    model: TrainedModel
    result: "training.FitResult"
    features: dict[str, Features]
    held_out: "dict[str, training.HeldOut]"


def train_model(
    data: TrainingData,
    config: TrainingConfig,
    backbone_config: BackboneConfig,
    runtime: Runtime,
    callbacks: "Sequence[Callback] | None" = None,
) -> TrainingRun:
    """Extracts the rows, fits the head, sets its decision rule and scores it."""
    (entry, recipe), wanted = config.plan(), config.decision(data.train, data.classes)
    if data.descriptions is not None or data.unlabelled is not None:
        config.check_takes_hints()
    if "validation" not in data.held_out and recipe.validation_fraction:
        data.report_thinness()
    store, choices = _choose_store(backbone_config, runtime, data)
    backbone, budget, allowance = store.backbone, config.seconds(), None
    if budget:
        allowance = training.Allowance(budget, len(data.train), mean_length(data.train, backbone))
    spec = spec_for(data.train, backbone, data.classes)
    trainer = training.plan_training(entry, recipe, spec, backbone, runtime.seed, allowance)
    if entry.module:  # A user's head that cannot be saved fails before the long work.
        ct.model.head_files.portable_copy(trainer.head)
    features = {
        use: extract_examples(rows, store, data.classes, trainer.reads)
        for use, rows in {"train": data.train, **data.held_out}.items()
    }

    options: dict[str, Any] = {"callbacks": callbacks}
    if hints := gather_hints(data, store):
        options["hints"] = hints
    result = trainer.run(features["train"], features.get("validation"), **options)
    watchers = [
        each for each in callbacks or [] if not isinstance(each, training.callbacks.Deadline)
    ]
    if watchers and not result.steps:
        log.warning(f"The head {entry.name!r} was solved in one go, so no callback or log has run.")
    if result.head.trainable_weights:  # A solved one is large, and has no optimiser to shed.
        result = dataclasses.replace(result, head=ct.model.head_files.portable_copy(result.head))
    if members := result.notes.get("members"):
        log.info("auto chose %s.", " + ".join(members))
    decision, scores, held_out = training.scoring.conclude(
        result, features, wanted, data.seen, config.target_accuracy
    )
    facts: dict[str, Any] = {"rows": result.rows, "steps": result.steps, "seconds": result.seconds}
    facts |= {"recipe": dataclasses.asdict(recipe), "seed": runtime.seed, "budget": budget}
    facts |= {"metric": decision.metric, **result.notes, **choices}
    facts |= recorded_settings(data, config, backbone_config)
    manifest = describe_model(entry.name, features["train"], backbone)
    model = TrainedModel(result.head, backbone, manifest)
    model = model.updated(
        head_module=entry.module, training=facts, scores=scores, decision=decision
    )
    if runtime.precision == "int8":  # Its export will be in float32.
        rows = data.first_held_out or precision_check.spliced(data.train)
        model = model.with_precision_check(rows, "float32")
        precision_check.report_check(model.manifest.precision_checks, "int8", "float32")
    features |= {} if hints.unlabelled is None else {"unlabelled": hints.unlabelled}
    return TrainingRun(model, result, features, held_out)


def recorded_settings(
    data: TrainingData, config: TrainingConfig, backbone: BackboneConfig
) -> dict[str, Any]:
    """What the user asked for, where a clone of the model could not tell otherwise."""
    settings = config.recorded()
    if data.train.task_stated:
        settings["multi_label"] = data.train.multi_label
    if data.descriptions is not None:
        settings["classes"] = list(data.descriptions.items())
    if backbone.prompt == "":
        settings["prompt"] = ""
    return settings


def gather_hints(data: TrainingData, store: FeatureStore) -> "training.closed_form.Hints":
    """Extracts the unlabelled texts. It warns of a backbone that can make little of hints."""
    checkpoint, unlabelled = store.backbone.checkpoint, None
    if (data.descriptions or data.unlabelled) and not is_for_similarity(checkpoint):
        cut = f" with --layers {store.backbone.layers}" if store.backbone.layers else ""
        log.warning(
            f"{checkpoint.name}{cut} is not trained for similarity, so class names and unlabelled "
            f"texts will help little. Try --backbone {SIMILARITY_BACKBONE}."
        )
    if data.unlabelled is not None:
        unlabelled = extract_examples(data.unlabelled, store, data.classes)
    return training.closed_form.Hints(data.descriptions, unlabelled)


def _choose_store(
    config: BackboneConfig, runtime: Runtime, data: TrainingData
) -> tuple[FeatureStore, dict[str, Any]]:
    """Settles a `backbone` or `layers` of `auto`, and gives the scores behind each choice."""
    whole = dataclasses.replace(config, layers=None) if isinstance(config.layers, str) else config
    choices = {}
    store = None if is_auto(config.backbone) else open_store(whole, runtime)
    runtime.placement.start()
    if store is None:
        store, choices["backbones"] = training.auto.choose_backbone(whole, runtime, data)
    if isinstance(config.layers, str):
        store, choices["depths"] = training.auto.choose_depth(config.layers, data.train, store)
    return store, choices
