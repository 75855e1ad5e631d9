"""What an ONNX export says of its model, and running one."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec
import numpy as np
import tokenizers

import cnntrans_tf as ct
from cnntrans_tf.backbone.backbone import BackboneDescription
from cnntrans_tf.backbone.files import Json
from cnntrans_tf.backbone.tokenizer import Tokenizer
from cnntrans_tf.backbone.tokenizer_files import vocabulary_of
from cnntrans_tf.data.columns import Columns
from cnntrans_tf.data.extra_columns import Encoding
from cnntrans_tf.data.labels import Label
from cnntrans_tf.errors import InputError
from cnntrans_tf.export.interface import Interface, named_inputs
from cnntrans_tf.export.versions import (
    CONFIG_FILE,
    HASHES_FILE,
    MODEL_FILE,
    TOKENIZER_FILE,
    read_description,
)
from cnntrans_tf.model.manifest import Manifest
from cnntrans_tf.records.store import FeatureStore
from cnntrans_tf.runtime.cpu import cpu_threads
from cnntrans_tf.storage.paths import PathLike
from cnntrans_tf.tasks.decision import REASONS, Decision, Outputs
from cnntrans_tf.training.record import TrainingRecord

FORMAT_VERSION = 1


class ExportDescription(msgspec.Struct, frozen=True, kw_only=True):
    """The entry `cnntrans` of its config.json. The `backbone` is named, but never looked for."""

    format_version: int = FORMAT_VERSION
    head: str
    task: str
    classes: list[Label | bool]
    decision: Decision
    inputs: list[str]
    columns: Columns
    indicator: bool
    top_k: int
    precision: str
    max_length: int
    prompt: str
    backbone: BackboneDescription | None
    unknown_label: Label | bool | None = None
    reasons: Sequence[str] = REASONS
    encoding: Encoding = ()

    def check_settings(self, backbone: PathLike | None, precision: str | None, engine: str) -> None:
        is_same = precision in (None, "auto", self.precision) and engine in ("auto", "onnxruntime")
        if backbone or not is_same:
            raise InputError(
                f"This export holds its backbone, and runs it in {self.precision} on ONNX Runtime. "
                "For another backbone, precision or engine, give the model folder."
            )

    def manifest(self, version: Path) -> Manifest:
        """As a student does, an export reads tokens and needs no backbone."""
        return Manifest(
            head=self.head,
            task=self.task,
            classes=self.classes,
            columns=self.columns,
            backbone=None,
            paired="text_pair" in self.inputs,
            encoding=self.encoding,
            decision=self.decision,
            indicator=self.indicator,
            training=TrainingRecord(unknown_label=self.unknown_label),
            training_hashes=_read_hashes(version),
        )


def description_of(
    manifest: Manifest, tokenizer: Tokenizer, store: FeatureStore | None, interface: Interface
) -> Json:
    description = ExportDescription(
        head=manifest.head,
        task=manifest.task,
        classes=manifest.classes,
        decision=manifest.decision,
        inputs=interface.inputs,
        columns=manifest.columns,
        indicator=manifest.indicator,
        top_k=interface.top_k,
        precision=store.precision if store else "float32",
        max_length=tokenizer.max_length,
        prompt=tokenizer.prompt,
        backbone=store.describe() if store else None,
        unknown_label=manifest.training.unknown_label,
        encoding=manifest.encoding,
    )
    return msgspec.to_builtins(description)


def describe_export(version: Path) -> ExportDescription:
    try:
        content = read_description(version)
        if content["format_version"] <= FORMAT_VERSION:
            return msgspec.convert(content, ExportDescription)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise _damaged(version, error) from error
    raise InputError(
        f"{version} has the export format {content['format_version']}, which is newer than this "
        f"release's {FORMAT_VERSION}. Upgrade cnntrans_tf to open it."
    )


def read_tokenizer(version: Path, description: ExportDescription) -> Tokenizer:
    try:
        content = json.loads((version / TOKENIZER_FILE).read_bytes())
        if description.prompt:
            del content["normalizer"]["normalizers"][0]  # Ours adds the prompt itself.
        library = tokenizers.Tokenizer.from_str(json.dumps(content))
    except Exception as error:  # The library raises nothing narrower.
        raise _damaged(version, error) from error
    vocabulary = vocabulary_of(library, version)
    return Tokenizer(vocabulary, description.max_length, prompt=description.prompt)


class ExportScorer:
    """The whole graph, as a head that reads only the tokens."""

    names = ("ids",)

    def __init__(self, version: Path, manifest: Manifest) -> None:
        self._encoding = manifest.encoding
        sessions = ct.engines.sessions
        options = sessions.session_options(cpu_threads())
        try:
            self._session = sessions.open_session(version / MODEL_FILE, options)
        except Exception as error:  # ONNX Runtime's errors have no base of their own.
            raise _damaged(version, error) from error
        self._inputs = [each.name for each in self._session.get_inputs()]
        shapes = {each.name: each.shape for each in self._session.get_outputs()}
        if shapes.get("probabilities", [])[1:] != [len(manifest.classes)]:
            raise _damaged(version, f"{MODEL_FILE} and {CONFIG_FILE} are of different models")
        self._outputs = [name for name in shapes if name in Outputs._fields]
        self.size = sum(file.stat().st_size for file in version.glob(f"{MODEL_FILE}*"))

    def __call__(self, batch: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        ids = batch["ids"]
        values = {
            "input_ids": ids[..., 0],
            "attention_mask": ids[..., 0] >= 0,
            "token_type_ids": ids[..., 1],
        }
        inputs = {name: values[name].astype(np.int64) for name in self._inputs if name in values}
        for n, (name, column) in enumerate(named_inputs(self._encoding).items()):
            cells = batch["cells"][:, n]
            inputs[name] = cells if column.edges is None else column.numbers(cells.tolist())
        return dict(zip(self._outputs, self._session.run(self._outputs, inputs), strict=True))


def _read_hashes(version: Path) -> np.ndarray | None:
    try:
        return np.load(version / HASHES_FILE, allow_pickle=False)
    except FileNotFoundError:
        return None  # No client needs it, so it may have been left behind.
    except (OSError, ValueError, EOFError) as error:
        raise _damaged(version, error) from error


def _damaged(version: Path, cause: Exception | str) -> InputError:
    return InputError(
        f"The export {version} is damaged, or cnntrans did not write it: {cause!s:.200}. Copy or "
        "export it again."
    )
