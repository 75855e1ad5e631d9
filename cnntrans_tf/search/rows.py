"""The rows that train, pick the winner and confirm it, and models' predictions for them."""

import dataclasses
import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

import cnntrans_tf as ct
from cnntrans_tf.backbone.feature_names import DEFAULT_FEATURES
from cnntrans_tf.data.examples import Examples
from cnntrans_tf.data.joining import join_examples
from cnntrans_tf.data.labels import Label
from cnntrans_tf.errors import InputError
from cnntrans_tf.migrations import SearchRules
from cnntrans_tf.model.config import TrainingConfig
from cnntrans_tf.records.extraction import extract_examples, spec_for
from cnntrans_tf.records.features import Features
from cnntrans_tf.records.store import FeatureStore
from cnntrans_tf.splits.stratified import split_rows
from cnntrans_tf.storage.atomic import atomic_file
from cnntrans_tf.storage.hashing import digest
from cnntrans_tf.training.candidate import HeldOut
from cnntrans_tf.training.data import TrainingData

if TYPE_CHECKING:
    import keras

_SHARE = 0.15
_MAX_HELD_ROWS = 2000
_MAX_LEFT_OUT = 4000


@dataclasses.dataclass(frozen=True)
class SearchRows:
    """`parts` are `train`, `validation` and `confirmation` in that order, and `test` if given."""

    parts: dict[str, Examples]
    classes: tuple[Label, ...]

    @classmethod
    def divide(cls, data: TrainingData, seed: int, rules: SearchRules) -> Self:
        train = data.train
        parts = dict(data.held_out)
        count = min(_SHARE * len(train), _MAX_HELD_ROWS)
        groups = _split_groups(train, rules)
        for name in ("confirmation", "validation"):
            if name in parts:
                continue
            strata = train.task.strata(train.targets(data.classes))
            kept, held = split_rows(groups, strata, min(count / len(train), 0.5), seed)
            if not len(held):
                raise InputError(
                    f"{train.source} has too few rows to hold some out for a search. Give each "
                    "class at least three different texts or groups, or use train."
                )
            parts[name] = train.take(held)
            train = train.take(kept)
            # Found again among fewer rows, near copies could differ.
            groups = groups[kept] if rules.joins_near_copies else _split_groups(train, rules)
        # In one order, so that a row's number does not depend on whether test rows were given.
        names = [name for name in ("validation", "confirmation", "test") if name in parts]
        return cls({"train": train, **{name: parts[name] for name in names}}, data.classes)

    @property
    def train(self) -> Examples:
        return self.parts["train"]

    def extract(
        self, store: FeatureStore, names: Sequence[str] = DEFAULT_FEATURES
    ) -> "SearchFeatures":
        whole = extract_examples(join_examples(*self.parts.values()), store, self.classes, names)
        sizes = [len(part) for part in self.parts.values()]
        return SearchFeatures(whole, np.repeat(list(self.parts), sizes))

    def reads(self, config: TrainingConfig, store: FeatureStore) -> Sequence[str]:
        """The features that training under `config` needs."""
        spec = spec_for(self.train, store.backbone, self.classes)
        entry, recipe = config.entry_and_recipe()
        return ct.training.make_trainer(entry, recipe, spec, store.backbone, store.runtime).reads


@dataclasses.dataclass(frozen=True)
class SearchFeatures:
    """One extraction of all the parts. `uses` has the name of each row's part."""

    whole: Features
    uses: np.ndarray

    def part(self, *names: str) -> Features:
        return self.whole.take(np.isin(self.uses, names))

    @property
    def store(self) -> FeatureStore:
        assert self.whole.origin is not None
        return self.whole.origin.store

    def predict(self, head: "keras.Model", own: HeldOut | None = None) -> HeldOut:
        """For the validation and confirmation rows, and for training rows that it has `own` of."""
        held = self.part("validation", "confirmation")
        rows = held.rows
        probabilities = ct.heads.inputs.predict(head, held)
        if own and own.is_of_training_rows:
            # By their texts' hashes, so that every model keeps the same ones.
            kept = np.argsort(own.rows.keys, kind="stable")[:_MAX_LEFT_OUT]
            rows = np.concatenate([own.rows.rows[kept], rows])
            probabilities = np.concatenate([own.probabilities[kept], probabilities])
        return HeldOut(self.whole.take(rows), probabilities, "validation").among(self.whole)

    def load_predictions(self, path: Path) -> HeldOut | None:
        if not path.exists():
            return None
        with np.load(path, allow_pickle=False) as file:
            return HeldOut(self.whole.take(file["rows"]), file["probabilities"], "validation")


def save_predictions(held: HeldOut, path: Path) -> None:
    with atomic_file(path) as draft, draft.open("wb") as stream:
        np.savez(stream, rows=held.rows.rows, probabilities=held.probabilities)


def rows_digest(data: TrainingData, rules: SearchRules) -> str:
    """A hash of the rows and labels that trials depend on."""
    sets = [rows for rows in (data.train, data.held_out.get("validation")) if rows]
    contents = (rows.keys.tobytes() + _split_groups(rows, rules).tobytes() for rows in sets)
    keys = [hashlib.sha256(content).hexdigest() for content in contents]
    if data.train.weights is not None:
        keys.append(hashlib.sha256(data.train.weights.tobytes()).hexdigest())
    if data.train.extra is not None:
        keys.append(digest([rows.extra.tolist() for rows in sets if rows.extra is not None]))
    return digest([keys, [rows.required_labels.tolist() for rows in sets]])


def _split_groups(rows: Examples, rules: SearchRules) -> np.ndarray:
    return rows.split_groups if rules.joins_near_copies else rows.joined_by_group(rows.keys)
