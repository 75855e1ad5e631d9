"""What a model records of its training."""

from typing import NamedTuple, Self

import msgspec

from cnntrans_tf.data.labels import Label
from cnntrans_tf.recipe import Options


class Findings(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What fitting found out, for a model's record.

    Attributes:
        members: The heads in a blend, and `shares` their parts of it.
        landmarks: The kernel's, with its `ridge` and `block_weights`.
        ngrams: How many the n-gram head knows.
        names: Whether class names were used. `unlabelled` counts such texts that were.
        guessed: How many of those were learnt under labels from an entailment model.
        wrong_labels: The estimated share of training labels that are wrong.
        tuned_layers: How many `auto` tried to fine-tune.
        columns: For each extra one, how far the held-out score falls when it is shuffled.
    """

    members: list[str] | None = None
    shares: list[float] | None = None
    landmarks: int | None = None
    ridge: float | None = None
    block_weights: list[float] | None = None
    ngrams: int | None = None
    names: bool = False
    unlabelled: int = 0
    guessed: int = 0
    wrong_labels: float | None = None
    tuned_layers: int | str | None = None
    columns: dict[str, float] | None = None

    def __or__(self, other: "Findings") -> Self:
        return msgspec.structs.replace(self, **msgspec.to_builtins(other))


class BackboneScore(msgspec.Struct, frozen=True):
    """A backbone's leave-one-out log loss, on the last round of `rows` that it ran."""

    backbone: str
    log_loss: float
    rows: int


class DepthScore(msgspec.Struct, frozen=True):
    layers: int
    accuracy: float


class BlendMember(msgspec.Struct, frozen=True):
    """One of the models that a search has blended: a `trial`, or the default head."""

    name: str
    trial: int | None
    head: str
    options: Options
    share: float
    refitted: bool


class TrainingRecord(Findings, frozen=True, kw_only=True, omit_defaults=False):
    """How a model was made, whether by `train`, `search` or `distill`.

    Attributes:
        backbones: The scores behind a choice of `auto`, and so are `depths`.
        trial: The one that a search kept, unless it kept a `blend`.
        teacher: A student's. It learnt from `augmented` texts besides its `rows`, and gave the
            teacher's label to the share `agreement` of so many `held_out` texts.
        task: If the user named it. This and the next seven are settings that a clone needs, and
            could not tell otherwise. A mapping is kept as pairs, since JSON's keys are strings.
        earlier: What an earlier release recorded, and this one does not.
    """

    rows: int = 0
    steps: int = 0
    seconds: float = 0.0
    seed: int = 0
    recipe: Options | None = None
    budget: float | None = None
    metric: str = "auto"
    backbones: list[BackboneScore] | None = None
    depths: list[DepthScore] | None = None
    trial: int | None = None
    blend: list[BlendMember] | None = None
    teacher: str | None = None
    augmented: int | None = None
    agreement: float | None = None
    held_out: int | None = None
    task: str | None = None
    class_weight: str | list[tuple[Label | bool, float]] | None = None
    target_accuracy: float | None = None
    out_of_scope: float | None = None
    unknown_label: Label | bool | None = None
    classes: list[tuple[Label | bool, str]] | None = None
    entailment: str = "auto"
    prompt: str | None = None
    earlier: dict[str, object] = {}

    def updated(self, **changes: object) -> Self:
        return msgspec.structs.replace(self, **changes)


class Withholding(NamedTuple):
    """What the user has asked of the rows that get no answer."""

    target_accuracy: float | None = None
    out_of_scope: float | None = None
    unknown_label: Label | None = None
