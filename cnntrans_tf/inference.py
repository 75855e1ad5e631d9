"""Running texts through a fitted model. The cache is read, and never written."""

import dataclasses
import os
from typing import TYPE_CHECKING, Any

import numpy as np

from cnntrans_tf.answers import answer_columns, answer_names
from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.backbone.feature_names import DEFAULT_FEATURES
from cnntrans_tf.data import Columns, Examples, as_examples
from cnntrans_tf.data.checks import check_pairing
from cnntrans_tf.data.formats.in_memory import is_dataset, is_frame
from cnntrans_tf.data.predictions import RowsToPredict
from cnntrans_tf.data.reading import read_texts
from cnntrans_tf.data.table import Table
from cnntrans_tf.records.passing import Passage
from cnntrans_tf.records.store import Cache, FeatureStore
from cnntrans_tf.saving.manifest import Manifest
from cnntrans_tf.serving import precision_check

if TYPE_CHECKING:
    import keras


@dataclasses.dataclass(frozen=True)
class Predictor:
    head: "keras.Model"
    backbone: Backbone
    manifest: Manifest
    cache: Cache

    def texts(self, data: Any) -> Examples:
        """A frame that has just the texts needs no names. Another is read by the model's."""
        columns = self.manifest.columns
        wide = is_frame(data) and data.shape[1] > 1 + self.manifest.paired
        if wide or is_dataset(data) or isinstance(data, os.PathLike):
            return read_texts(data, preferred=columns)
        if is_frame(data) and set(columns.texts) == set(map(str, data.columns)):
            return read_texts(data, Columns(columns.text, columns.text_pair))
        return as_examples(data)

    def run(
        self, examples: Examples, kept: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The probabilities, and from the same pass the default stacks of the `kept` rows."""
        with self._passage(len(examples)) as passage:
            return self._pass(examples, passage, kept)

    def table(self, rows: RowsToPredict, top_k: int) -> Table:
        passage = self._passage(rows.count)
        rule = (self.manifest.classes, self.manifest.decision, top_k)

        def answer(examples: Examples) -> dict[str, list[Any]]:
            return answer_columns(self._pass(examples, passage)[0], *rule)

        return rows.answered(answer_names(*rule), answer, passage)

    def compare_precisions(self, data: Any, precision: str) -> dict[str, Any]:
        rows = precision_check.spread(self.texts(data))
        first, second = (
            dataclasses.replace(self, backbone=self.backbone.with_precision(name)).run(rows)[0]
            for name in (self.manifest.backbone["precision"], precision)
        )
        return precision_check.compare_precisions(
            first, second, self.manifest.decision, rows.source
        )

    def _passage(self, total: int | None) -> Passage:
        return Passage(FeatureStore(self.backbone, self.cache), total)

    def _pass(
        self, examples: Examples, passage: Passage, kept: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        check_pairing(examples, self.manifest.paired)
        from cnntrans_tf.heads.inputs import input_names, probabilities

        names = [*input_names(self.head), *(() if kept is None else DEFAULT_FEATURES)]
        result = np.empty((len(examples), len(self.manifest.classes)), np.float32)
        stacks = {}
        for rows, batch in passage.features(examples, tuple(dict.fromkeys(names))):
            result[rows] = probabilities(self.head, batch)
            for place in () if kept is None else np.flatnonzero(np.isin(rows, kept)):
                stacks[rows[place]] = np.hstack([batch[name][place] for name in DEFAULT_FEATURES])
        return result, np.array([stacks[row] for row in (() if kept is None else kept)])
