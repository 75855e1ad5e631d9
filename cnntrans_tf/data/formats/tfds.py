"""TensorFlow Datasets by name: `tfds:glue/mrpc`, or `tfds:glue/mrpc:validation` for one split."""

import functools
import itertools
import logging
import re
from collections.abc import Iterator

import tensorflow_datasets as tfds

from cnntrans_tf.data.formats.tf_data import elements
from cnntrans_tf.data.table import SAMPLE_ROWS, Guesses, Row, Table, class_name
from cnntrans_tf.errors import InputError

PREFIX = "tfds:"
# A version, as in `imdb_reviews:1.0.0`, starts with a digit and a split does not.
_NAME = re.compile(r"(.*?)(?::([A-Za-z_].*))?", re.DOTALL)
_STARTS = {"train": ("train",), "validation": ("val", "dev"), "test": ("test",)}


def open_tfds(source: str, use: str) -> Table:
    """`use` picks the split if none is named: `train`, `validation`, `test` or `predict`."""
    name, split = _NAME.fullmatch(source.removeprefix(PREFIX)).groups()  # type: ignore[union-attr]
    data = _DataSet(name)
    guesses = Guesses(source)
    others = {}
    if split is None:
        split = data.official(use)
        guesses.report(f"reading the split {split!r}.", logging.INFO)
        for other in ("validation", "test") if use == "train" else ():
            found = next((s for s in data.splits if s.startswith(_STARTS[other])), split)
            if found != split and data.is_labelled(found):
                others[other] = f"{PREFIX}{name}:{found}"
            elif found != split:
                guesses.report(f"the split {found!r} has no labels, so it is not scored.")
    if use != "predict" and data.labels and not data.is_labelled(split):
        raise InputError(
            f"Every label in the split {split!r} of {name} is -1, the mark of an unlabelled split. "
            f"It can be given to predict. The splits are: {', '.join(data.splits)}."
        )
    guesses.source = f"{PREFIX}{name}:{split}"
    read = functools.partial(data.numbered_rows, split)
    return Table(guesses, "tfds", data.columns, read, "row", roles=data.roles, splits=others)


class _DataSet:
    def __init__(self, name: str) -> None:
        try:
            self.builder = tfds.builder(name)
            if not self.builder.is_prepared():
                self.builder.download_and_prepare()
        except Exception as error:  # Each data set's own code runs here.
            reason = str(error).strip().partition("\n")[0]
            raise InputError(
                f"Cannot get the TFDS data set {name!r}: {reason:.200}\nCheck the name, the "
                "network connection, and TFDS_DATA_DIR if it is on disk."
            ) from error
        self.name = name
        info = self.builder.info
        kinds = tfds.features
        self.splits = list(info.splits)
        self.labels: dict[str, list[str]] = {}
        self.columns = []
        for key, feature in getattr(info.features, "items", dict)():
            inner = feature.feature if isinstance(feature, kinds.Sequence) else feature
            if isinstance(inner, kinds.ClassLabel):
                self.labels[key] = inner.names
            if key in self.labels or (isinstance(feature, kinds.Tensor) and not feature.shape):
                self.columns.append(key)
        keys = [key if key in self.columns else None for key in info.supervised_keys or ("", "")]
        only = next(iter(self.labels)) if len(self.labels) == 1 else None
        roles = {"text": keys[0], "label": keys[1] or only}
        self.roles = {role: [column] for role, column in roles.items() if column}

    def official(self, use: str) -> str:
        """Scoring falls back on the validation split where the test split has no labels."""
        order = {"test": ["test", "validation"], "predict": ["test"]}.get(use, [use])
        found = [name for kind in order for name in self.splits if name.startswith(_STARTS[kind])]
        usable = (split for split in found if use == "predict" or self.is_labelled(split))
        only = self.splits if len(self.splits) == 1 and use in ("train", "predict") else []
        if (split := next(itertools.chain(usable, found, only), None)) is None:
            raise InputError(
                f"{self.name} has no {order[0]} split. Name one of {', '.join(self.splits)}, as in "
                f"{PREFIX}{self.name}:{self.splits[0]}."
            )
        return split

    def is_labelled(self, split: str) -> bool:
        rows = itertools.islice(self.numbered_rows(split), SAMPLE_ROWS)
        return not self.labels or any(row[key] for _, row in rows for key in self.labels)

    def numbered_rows(self, split: str) -> Iterator[tuple[int, Row]]:
        try:
            dataset = self.builder.as_dataset(split, shuffle_files=False)
        except (ValueError, KeyError, AssertionError) as error:
            raise InputError(
                f"{self.name} has no split {split!r}. Choose from: {', '.join(self.splits)}."
            ) from error
        for number, row in enumerate(elements(dataset.map(self._columns)), 1):
            named = {key: class_name(row[key], names) for key, names in self.labels.items()}
            yield number, row | named

    def _columns(self, row: Row) -> Row:
        return {key: row[key] for key in self.columns}
